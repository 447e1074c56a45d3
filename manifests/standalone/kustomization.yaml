# A Deployment of its own, for all namespaces.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: podfinalizer
resources:
  - namespace.yaml
  - ../deployment
  - ../rbac/cluster
