# Three controllers and three brokers: kubectl apply -k deploy/k8s
# The objects are in base/, because an overlay cannot build on a folder that it lies in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
