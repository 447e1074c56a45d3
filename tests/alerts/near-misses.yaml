# For `promtool test rules`. Each alert is silent in a near miss, and fires in the real thing.
rule_files: [../../manifests/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: podfinalizer_oldest_stuck_pod_age_seconds, values: 0+60x60}
      # Stuck for 20 minutes, and from minute 15 for good.
      - {series: 'podfinalizer_stuck_quota{queue="a", resource="gpu"}', values: 8+0x20 0+0x40}
      - {series: 'podfinalizer_stuck_quota{queue="b", resource="gpu"}', values: 0+0x15 8+0x45}
      # One failure, and from minute 30 a failure every minute.
      - {series: podfinalizer_queue_retries_total, values: 0 1+0x29 2+1x30}
      - {series: 'podfinalizer_watch_age_seconds{resource="pods"}', values: 30+0x60}
      - {series: 'podfinalizer_watch_age_seconds{resource="workloads"}', values: 30+0x30 90+60x30}
      - {series: 'podfinalizer_leader{pod="a"}', values: 1+0x30 0+0x30}
      - {series: 'podfinalizer_leader{pod="b"}', values: 0+0x60}
    promql_expr_test:
      - expr: count(count_over_time(ALERTS{alertstate="firing"}[30m]))
        eval_time: 30m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 50m
        exp_samples:
          - labels: ALERTS{alertname="PodfinalizerQuotaStuck", alertstate="firing", severity="warning", queue="b", resource="gpu"}
            value: 1
          - labels: ALERTS{alertname="PodfinalizerPodsStuck", alertstate="firing", severity="warning"}
            value: 1
          - labels: ALERTS{alertname="PodfinalizerReleasesFailing", alertstate="firing", severity="warning"}
            value: 1
          - labels: ALERTS{alertname="PodfinalizerWatchStale", alertstate="firing", severity="warning", resource="workloads"}
            value: 1
          - labels: ALERTS{alertname="PodfinalizerNotLeading", alertstate="firing", severity="warning"}
            value: 1
  # One cluster's leader must not hide that another has none, or has stopped reporting.
  - interval: 1m
    input_series:
      - {series: 'podfinalizer_leader{cluster="well"}', values: 1+0x30}
      - {series: 'podfinalizer_leader{cluster="standing-by"}', values: 0+0x30}
      - {series: 'podfinalizer_leader{cluster="gone"}', values: 1+0x5}
    promql_expr_test:
      - expr: count by (cluster) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{cluster="standing-by"}', value: 1}
          - {labels: '{cluster="gone"}', value: 1}
  # A sidecar that refuses to work is noticed, unless that is over within five minutes.
  - interval: 1m
    input_series:
      - {series: 'podfinalizer_leader{cluster="mended"}', values: 1+0x30}
      - {series: 'podfinalizer_memory_needed_bytes{cluster="mended"}', values: 0+0x10 3e8+0x3 0+0x16}
      - {series: 'podfinalizer_misconfigured{cluster="mended"}', values: 1+0x3 0+0x27}
      - {series: 'podfinalizer_memory_needed_bytes{cluster="small"}', values: 3e8+0x30}
      - {series: 'podfinalizer_misconfigured{cluster="typo"}', values: 1+0x30}
    promql_expr_test:
      - expr: count by (cluster, alertname) (count_over_time(ALERTS{alertstate="firing"}[30m]))
        eval_time: 30m
        exp_samples:
          - {labels: '{cluster="small", alertname="PodfinalizerOutOfMemory"}', value: 1}
          - {labels: '{cluster="typo", alertname="PodfinalizerMisconfigured"}', value: 1}
