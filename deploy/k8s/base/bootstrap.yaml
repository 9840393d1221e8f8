# What clients are given: sluice:7071 for gRPC, sluice:9092 for Kafka. A ready broker tells them the names of all.
apiVersion: v1
kind: Service
metadata:
  name: sluice
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
spec:
  selector:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
  ports:
    - {name: grpc, port: 7071}
    - {name: kafka, port: 9092}
