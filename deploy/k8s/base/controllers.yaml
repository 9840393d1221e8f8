apiVersion: v1
kind: Service
metadata:
  name: sluice-controller
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: controller
spec:
  clusterIP: None
  # Controllers turn ready only once they have found each other, through these names.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: controller
  ports:
    - {name: peer, port: 7191}
    - {name: http, port: 7181}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice-controller
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: controller
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sluice-controller
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: controller
spec:
  replicas: 3
  serviceName: sluice-controller
  # No controller is ready without a quorum, so all must start at once. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: controller
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7181"
      labels:
        app.kubernetes.io/name: sluice
        app.kubernetes.io/component: controller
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
              app.kubernetes.io/component: controller
        # A preference, because a requirement rules out every node that has no zone.
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: sluice:dev
          command: [controller]
          args:
            - --config=/etc/sluice/settings.yaml
            # sluice-controller-0 is node 1001, above the ids of the 1,000 brokers that a cluster may have.
            - --set=node.id=1001+$(POD_NAME)
            - --set=log.dirs=/var/lib/sluice
            # A pod's old address may go to a node of another namespace's cluster.
            - --set=cluster.name=sluice.$(POD_NAMESPACE)
            - --set=cluster.seeds=sluice-controller.$(POD_NAMESPACE).svc:7191
            - --set=controller.quorum.size=3
            - --set=listeners=PEER://:7191,HTTP://:7181
            - --set=advertised.listeners=PEER://$(POD_HOST):7191,HTTP://$(POD_HOST):7181
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: POD_HOST
              value: $(POD_NAME).sluice-controller.$(POD_NAMESPACE).svc
            # For `kubectl exec POD -- sluice ...`.
            - name: SLUICE_BROKERS
              value: sluice:7071
          ports:
            - {name: peer, containerPort: 7191}
            - {name: http, containerPort: 7181}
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
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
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
            name: sluice-controller
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
