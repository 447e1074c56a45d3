# For one namespace that is named with --namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podfinalizer
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podfinalizer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podfinalizer
subjects:
  - kind: ServiceAccount
    name: podfinalizer
