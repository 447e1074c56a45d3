# For the Prometheus Operator, beside the sidecar. The chart has its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kueue-system
resources:
  - prometheus-rule.yaml
  - scraper.yaml
  - sidecar-pod-monitor.yaml
