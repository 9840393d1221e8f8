# One controller and one broker, for development. Every record has one copy, and a restart is an outage.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
replicas:
  - {name: sluice-controller, count: 1}
  - {name: sluice-broker, count: 1}
configMapGenerator:
  - name: sluice-broker
    behavior: merge
    files: [settings.yaml=broker.yaml]
patches:
  - target: {kind: StatefulSet, name: sluice-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=controller.quorum.size=1
  - target: {kind: StatefulSet}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 50m, memory: 128Mi}
      - op: replace
        path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage
        value: 2Gi
