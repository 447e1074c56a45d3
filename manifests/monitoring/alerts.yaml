groups:
  - name: podfinalizer
    # Each keeps the label `cluster`, where there is one.
    rules:
      - alert: PodfinalizerGroupInTrouble
        # A scrape that adds its own `namespace` renames ours.
        expr: >-
          max by (cluster, namespace) (label_replace(
          max_over_time(podfinalizer_groups_in_trouble[2m]),
          "namespace", "$1", "exported_namespace", "(.+)")) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A pod group in {{ $labels.namespace }} has been in trouble for 15 minutes.
          description: Run `podfinalizer explain --stuck -n {{ $labels.namespace }}` to see the cause and its cure.
      - alert: PodfinalizerPodsStuck
        expr: max by (cluster) (podfinalizer_oldest_stuck_pod_age_seconds) > 1800
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A pod with Kueue's finalizer has been Terminating for over 30 minutes.
          description: Run `podfinalizer explain` to see why it is held, and what frees it.
      - alert: PodfinalizerQuotaStuck
        # An evicted group reserves nothing for up to an hour, and is in trouble all the same.
        expr: >-
          max by (cluster, queue, resource) (podfinalizer_stuck_quota) > 0
          or (
          max by (cluster, queue, resource) (max_over_time(podfinalizer_stuck_quota[70m])) > 0
          and on (cluster, resource) max by (cluster, resource) (
          max_over_time(podfinalizer_namespace_stuck_quota[70m])
          and ignoring (resource, diagnosis) max_over_time(podfinalizer_groups_in_trouble[2m])))
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Groups in trouble keep booking {{ $labels.resource }} of {{ $labels.queue }}, for 30 minutes now.
          description: Run `podfinalizer explain --stuck --brief` to see whose they are.
      - alert: PodfinalizerReleasesFailing
        expr: >-
          sum by (cluster) (increase(podfinalizer_queue_retries_total[5m])) > 0
          or max by (cluster) (podfinalizer_groups_blocked) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: podfinalizer keeps failing to release pods.
          description: Run `podfinalizer check`. The log names the cause and its cure.
      - alert: PodfinalizerWatchStale
        expr: max by (cluster, resource) (podfinalizer_watch_age_seconds) > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: podfinalizer cannot follow the {{ $labels.resource }}.
          description: It holds the pods that depend on them. Run `podfinalizer check`.
      - alert: PodfinalizerNotLeading
        # A cluster that has stopped reporting is remembered for a day.
        expr: >-
          (max by (cluster) (max_over_time(podfinalizer_leader[1d]))
          unless max by (cluster) (podfinalizer_leader) == 1)
          or absent_over_time(podfinalizer_leader[1d])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No podfinalizer is at work.
          description: None is running, none is scraped, or none can take the Lease.
      - alert: PodfinalizerOutOfMemory
        expr: max by (cluster) (podfinalizer_memory_needed_bytes) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: podfinalizer has too little memory for this cluster, and releases no pod.
          description: Raise the memory limit of its container to {{ $value | humanize1024 }}. Kueue is not affected.
      - alert: PodfinalizerMisconfigured
        expr: max by (cluster) (podfinalizer_misconfigured) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The podfinalizer sidecar has a bad setting, and releases no pod.
          description: Its log and its /healthz name the setting. Correct it. Kueue is not affected.
