# Only the cluster's own nodes reach the peer ports. The ports for clients and HTTP are open to all, so a
# Prometheus in any namespace can scrape.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sluice
  labels:
    app.kubernetes.io/name: sluice
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sluice
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
      ports:
        - port: 7091
        - port: 7191
    - ports:
        - port: 7071
        - port: 9092
        - port: 7081
        - port: 7181
