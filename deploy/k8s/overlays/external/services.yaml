# What outside clients are given: this Service's ports, on any machine.
apiVersion: v1
kind: Service
metadata:
  name: sluice-external
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
spec:
  type: NodePort
  selector:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
  ports:
    - {name: grpc, port: 7072, nodePort: 30700}
    - {name: kafka, port: 9094, nodePort: 30900}
---
# One Service for each broker, with the node ports that it advertises: 30710 and 30920, plus its pod's number.
# A broker may lead some partitions while it catches up on others, so it is reached before it is ready.
apiVersion: v1
kind: Service
metadata:
  name: sluice-broker-0-external
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
spec:
  type: NodePort
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: sluice-broker-0
  ports:
    - {name: grpc, port: 7072, nodePort: 30710}
    - {name: kafka, port: 9094, nodePort: 30920}
---
apiVersion: v1
kind: Service
metadata:
  name: sluice-broker-1-external
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
spec:
  type: NodePort
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: sluice-broker-1
  ports:
    - {name: grpc, port: 7072, nodePort: 30711}
    - {name: kafka, port: 9094, nodePort: 30921}
---
apiVersion: v1
kind: Service
metadata:
  name: sluice-broker-2-external
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: broker
spec:
  type: NodePort
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: sluice-broker-2
  ports:
    - {name: grpc, port: 7072, nodePort: 30712}
    - {name: kafka, port: 9094, nodePort: 30922}
