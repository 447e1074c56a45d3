# Add this to the `components` of a kustomization that has Kueue among its `resources`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac
patches:
  - path: patch.yaml
    target: # under the release manifest's name, or any Helm release's
      kind: Deployment
      name: .*kueue.*-controller-manager
  - path: patch.yaml
    target: # under a fullnameOverride, which can be any name
      kind: Deployment
      labelSelector: app.kubernetes.io/name=kueue,control-plane=controller-manager
