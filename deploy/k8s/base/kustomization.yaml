apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - controllers.yaml
  - brokers.yaml
  - bootstrap.yaml
  - network.yaml
# A generated name changes with the content, so a change of settings rolls the pods that read them.
configMapGenerator:
  - name: sluice-controller
    files: [settings.yaml=settings/controller.yaml]
    options:
      labels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: controller}
  - name: sluice-broker
    files: [settings.yaml=settings/broker.yaml]
    options:
      labels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: broker}
