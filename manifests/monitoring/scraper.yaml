# The certificate is self-signed, so Prometheus sends a token that is good for nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podfinalizer-sidecar-scraper
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: podfinalizer-sidecar-scraper
  annotations:
    kubernetes.io/service-account.name: podfinalizer-sidecar-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podfinalizer-sidecar-scraper
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podfinalizer-sidecar-scraper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podfinalizer-sidecar-scraper
subjects:
  - kind: ServiceAccount
    name: podfinalizer-sidecar-scraper
