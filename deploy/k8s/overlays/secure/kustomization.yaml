# The three-broker cluster with TLS, passwords and ACLs. It needs three Secrets; see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  # Secrets are mounted whole, since one that is mounted by subPath is never updated.
  - target: {kind: StatefulSet}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: tls, secret: {secretName: sluice-tls, defaultMode: 0440}}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: peer-tls, secret: {secretName: sluice-peer-tls, defaultMode: 0440}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /run/sluice/tls, readOnly: true}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: peer-tls, mountPath: /run/sluice/peer-tls, readOnly: true}
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=ssl.keystore.location=/run/sluice/tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=ssl.key.location=/run/sluice/tls/tls.key
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=ssl.truststore.location=/run/sluice/tls/ca.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=peer.ssl.keystore.location=/run/sluice/peer-tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=peer.ssl.key.location=/run/sluice/peer-tls/tls.key
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=peer.ssl.truststore.location=/run/sluice/peer-tls/ca.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512,PLAIN
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=authorizer.enable=true
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=super.users=User:admin
      - {op: add, path: /spec/template/metadata/annotations/prometheus.io~1scheme, value: https}
      # The kubelet does not check the certificate, so an expired one gets no pod killed.
      - {op: add, path: /spec/template/spec/containers/0/startupProbe/httpGet/scheme, value: HTTPS}
      - {op: add, path: /spec/template/spec/containers/0/livenessProbe/httpGet/scheme, value: HTTPS}
      - {op: add, path: /spec/template/spec/containers/0/readinessProbe/httpGet/scheme, value: HTTPS}
  - target: {kind: StatefulSet, name: sluice-broker}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: admin, secret: {secretName: sluice-admin, defaultMode: 0440}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: admin, mountPath: /run/sluice/admin, readOnly: true}
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --set=bootstrap.admin.file=/run/sluice/admin/admin
