apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: podfinalizer-sidecar
spec:
  selector:
    matchLabels:
      control-plane: controller-manager
  podMetricsEndpoints:
    - port: podfinalizer
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        credentials: {name: podfinalizer-sidecar-scraper, key: token}
