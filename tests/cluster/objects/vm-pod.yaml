# A pod on the VM that runs a script once, with an emptyDir at /data and no limits.
apiVersion: v1
kind: Pod
metadata: {name: NAME, labels: {test: vm}}
spec:
  nodeName: vm-1
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: localhost/busybox:lab
      command: [sh, -c, SCRIPT]
      resources: {requests: {memory: 16Mi}}
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, emptyDir: {}}]
