image:
  repository: podfinalizer # no image is published: name the one that you pushed
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# It only logs what it would release, until you set this to false.
dryRun: true
# Empty is all of them, under a ClusterRole. Otherwise it gets a Role in each.
namespaces: []
# Also create the ClusterRole podfinalizer-viewer, for you to bind to those who submit jobs.
viewerRole: false

# These are the flags of `podfinalizer run`. An empty one keeps its default.
disabledRules: []
abandonedAfter: ""
headStart: ""
kueueDeployment: "" # NAMESPACE/NAME, if not kueue-system/kueue-controller-manager
managedOnly: false
workers: 8
qps: 50
logLevel: info

replicas: 1 # one acts, and the others stand by
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 256Mi
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""

# The first two need the Prometheus Operator. Give them the labels that your Prometheus selects.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
