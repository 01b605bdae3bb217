# Lets Pods ask for crun. `handler` names a runtime in containerd's configuration, as in cluster/containerd.toml.
# Where only some nodes have it, label those and add `scheduling.nodeSelector`.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: crun
handler: crun
