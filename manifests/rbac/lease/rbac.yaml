# For --leader-elect, in the namespace that the controller runs in.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podfinalizer-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create] # RBAC cannot limit this verb to a name
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podfinalizer]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podfinalizer-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podfinalizer-lease
subjects:
  - kind: ServiceAccount
    name: podfinalizer
