# The three-broker cluster, with a second address for each broker: a port on its machine.
# Without the patches of ../secure, whoever reaches these ports can read, change and delete all data.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - services.yaml
patches:
  - target: {kind: StatefulSet, name: sluice-broker}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=listeners=EXTERNAL_GRPC://:7072,EXTERNAL_KAFKA://:9094
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=advertised.listeners=EXTERNAL_GRPC://$(HOST_IP):30710+$(POD_NAME),EXTERNAL_KAFKA://$(HOST_IP):30920+$(POD_NAME)
      - op: add
        path: /spec/template/spec/containers/0/ports/-
        value: {name: external-grpc, containerPort: 7072}
      - op: add
        path: /spec/template/spec/containers/0/ports/-
        value: {name: external-kafka, containerPort: 9094}
  - target: {kind: NetworkPolicy, name: sluice}
    patch: |
      - op: add
        path: /spec/ingress/-
        value: {ports: [{port: 7072}, {port: 9094}]}
