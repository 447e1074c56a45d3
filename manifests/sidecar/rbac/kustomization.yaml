# Our own roles, bound to Kueue's ServiceAccount: what Kueue's role allows varies by release.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kueue-system
nameSuffix: -sidecar
resources:
  - ../../rbac/cluster
  - ../../rbac/lease
patches:
  - target:
      kind: .*RoleBinding
    patch: |
      - op: replace
        path: /subjects/0
        value: {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
