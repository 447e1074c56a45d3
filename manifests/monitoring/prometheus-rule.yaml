# alerts.yaml, for the Prometheus Operator. A test keeps the two alike.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: podfinalizer
spec:
  groups:
    - name: podfinalizer
      rules:
        - alert: PodfinalizerPodsStuck
          expr: max(podfinalizer_oldest_stuck_pod_age_seconds) > 1800
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A pod with Kueue's finalizer has been Terminating for over 30 minutes.
            description: Run `podfinalizer explain` to see why it is held, and what frees it.
        - alert: PodfinalizerQuotaStuck
          expr: max by (queue, resource) (podfinalizer_stuck_quota) > 0
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: Groups in trouble have booked {{ $labels.resource }} of {{ $labels.queue }} for 30 minutes.
            description: Run `podfinalizer explain --stuck` to see the cause and its cure.
        - alert: PodfinalizerReleasesFailing
          expr: sum(increase(podfinalizer_queue_retries_total[5m])) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: podfinalizer keeps failing to release pods.
            description: Run `podfinalizer check`. The log names the cause and its cure.
        - alert: PodfinalizerWatchStale
          expr: max by (resource) (podfinalizer_watch_age_seconds) > 120
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: podfinalizer cannot follow the {{ $labels.resource }}.
            description: It holds the pods that depend on them. Run `podfinalizer check`.
        - alert: PodfinalizerNotLeading
          expr: absent(podfinalizer_leader == 1)
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: No podfinalizer is at work.
            description: None is running, none is scraped, or none can take the Lease.
