# A Deployment that sees only the namespace it runs in, and needs nothing cluster-wide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: default
resources:
  - ../deployment
  - ../rbac/namespace
patches:
  - target:
      kind: Deployment
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: PODFINALIZER_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
