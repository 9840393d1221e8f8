apiVersion: v1
kind: Service
metadata:
  name: sluice-broker
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
spec:
  clusterIP: None
  # A broker turns ready by replicating, for which its peers need its name.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
  ports:
    - {name: grpc, port: 7071}
    - {name: kafka, port: 9092}
    - {name: peer, port: 7091}
    - {name: http, port: 7081}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice-broker
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: broker
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sluice-broker
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
spec:
  replicas: 3
  serviceName: sluice-broker
  # After a crash of all brokers, partitions wait for every replica. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: broker
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7081"
      labels:
        app.kubernetes.io/name: sluice
        app.kubernetes.io/component: broker
    spec:
      automountServiceAccountToken: false
      # A Service named sluice-set-something would make variables that are taken for settings.
      enableServiceLinks: false
      # A node hands its work over, syncs and exits within 25 s of SIGTERM.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
              app.kubernetes.io/component: broker
        # A preference, because a requirement rules out every node that has no zone.
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
              app.kubernetes.io/component: broker
      containers:
        - name: broker
          image: sluice:dev
          command: [broker]
          args:
            - --config=/etc/sluice/settings.yaml
            # sluice-broker-0 is node 1.
            - --set=node.id=1+$(POD_NAME)
            - --set=log.dirs=/var/lib/sluice
            # A pod's old address may go to a node of another namespace's cluster.
            - --set=cluster.name=sluice.$(POD_NAMESPACE)
            - --set=cluster.seeds=sluice-controller.$(POD_NAMESPACE).svc:7191
            # DNS may give a restarted pod's old address for as long as it caches names, commonly 30 s.
            - --set=broker.dns.wait.ms=90000
            - --set=broker.rack=$(POD_ZONE)
            - --set=listeners=GRPC://:7071,KAFKA://:9092,PEER://:7091,HTTP://:7081
            - --set=advertised.listeners=GRPC://$(POD_HOST):7071,KAFKA://$(POD_HOST):9092
            - --set=advertised.listeners=PEER://$(POD_HOST):7091,HTTP://$(POD_HOST):7081
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: POD_HOST
              value: $(POD_NAME).sluice-broker.$(POD_NAMESPACE).svc
            # Empty, which means no rack, unless Kubernetes copies the node's zone to the pod.
            - name: POD_ZONE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}
            # For `kubectl exec POD -- sluice ...`, which must work before any broker is ready.
            - name: SLUICE_BROKERS
              value: 127.0.0.1:7071
          ports:
            - {name: grpc, containerPort: 7071}
            - {name: kafka, containerPort: 9092}
            - {name: peer, containerPort: 7091}
            - {name: http, containerPort: 7081}
          # /livez answers from the moment the port is bound, through any recovery, and asks no other node.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 3
          # The process sets Go's memory limit from this one. A CPU limit would hold heartbeats up.
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/sluice}
            - {name: settings, mountPath: /etc/sluice, readOnly: true}
      volumes:
        - name: settings
          configMap:
            name: sluice-broker
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
