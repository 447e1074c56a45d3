# For those who submit jobs. It adds what `explain` and `preflight` need to judge a queue, and no
# object of any namespace. Grant it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podfinalizer-viewer
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      [clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses, admissionchecks]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
