apiVersion: v1
kind: Namespace
metadata:
  name: podfinalizer
  labels:
    pod-security.kubernetes.io/enforce: restricted
