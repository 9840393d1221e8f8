# Rebuilds one stopped controller's volume as a quorum of one, from what it holds and a backup on standard input.
# It is no part of an installation: see "Recover a lost quorum" in docs/kubernetes.md.
# Set the image, and the claim with its node id: data-sluice-controller-N belongs to node 1001 + N.
apiVersion: v1
kind: Pod
metadata:
  name: sluice-recover
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: recover
      image: sluice:dev
      command: [sluice, controller, recover, --dir=/var/lib/sluice, --node-id=1001, --from=-]
      stdin: true
      stdinOnce: true
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: data, mountPath: /var/lib/sluice}
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data-sluice-controller-0
