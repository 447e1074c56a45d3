# The ClusterQueue is on Hold, and also names a missing flavor, so ending the Hold starts nothing.
# about: job-x0
# trouble: inadmissible
# says: missing ResourceFlavor
apiVersion: v1
items:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    creationTimestamp: '2026-12-30T06:04:22Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: w1037-f0
    uid: 76c6ccc6-d457-4f01-ac83-5ef554c02c3c
  spec:
    nodeLabels: {model: '0'}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    creationTimestamp: '2026-12-30T06:04:23Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: w1037-f1
    uid: d89989c3-cfeb-49f3-8972-8bc781762742
  spec: {}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata:
    creationTimestamp: '2026-12-30T06:04:23Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: w1037-t0
    uid: a23f913e-121a-4d37-a78c-122201e7f971
  spec:
    cohortName: w1037-c0
    flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: TryNextFlavor}
    namespaceSelector: {}
    preemption:
      borrowWithinCohort: {policy: Never}
      reclaimWithinCohort: Never
      withinClusterQueue: LowerOrNewerEqualPriority
    queueingStrategy: BestEffortFIFO
    resourceGroups:
    - coveredResources: [example.com/gpu, cpu]
      flavors:
      - name: w1037-f0
        resources:
        - {name: example.com/gpu, nominalQuota: '7'}
        - {name: cpu, nominalQuota: '20'}
      - name: w1037-t0-missing
        resources:
        - {borrowingLimit: '3', name: example.com/gpu, nominalQuota: '6'}
        - {name: cpu, nominalQuota: '12'}
    stopPolicy: Hold
  status:
    admittedWorkloads: 0
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:24Z', message: 'Can''t admit new workloads: is stopped, references missing ResourceFlavor(s):
        w1037-t0-missing.', observedGeneration: 1, reason: Stopped, status: 'False', type: Active}
    flavorsReservation:
    - name: w1037-f0
      resources:
      - {borrowed: '0', name: cpu, total: '0'}
      - {borrowed: '0', name: example.com/gpu, total: '0'}
    - name: w1037-t0-missing
      resources:
      - {borrowed: '0', name: cpu, total: '0'}
      - {borrowed: '0', name: example.com/gpu, total: '0'}
    pendingWorkloads: 4
    reservingWorkloads: 0
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata: {creationTimestamp: '2026-12-30T06:04:23Z', generation: 1, name: team, namespace: w1037-t0, uid: 931d35ef-2591-4f31-9796-9ad3c6be6ede}
  spec: {clusterQueue: w1037-t0, stopPolicy: None}
  status:
    admittedWorkloads: 0
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:24Z', message: Can't submit new workloads to clusterQueue, observedGeneration: 1,
      reason: ClusterQueueIsInactive, status: 'False', type: Active}
    flavorsReservation:
    - name: w1037-f0
      resources:
      - {name: cpu, total: '0'}
      - {name: example.com/gpu, total: '0'}
    - name: w1037-t0-missing
      resources:
      - {name: cpu, total: '0'}
      - {name: example.com/gpu, total: '0'}
    pendingWorkloads: 4
    reservingWorkloads: 0
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: '2026-12-30T06:04:22Z'
    labels: {kubernetes.io/metadata.name: w1037-t0, team: w1037-t0}
    name: w1037-t0
    uid: 453deea2-b911-4d27-ba21-8452a49fae76
  spec:
    finalizers: [kubernetes]
  status: {phase: Active}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-30T06:04:30Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    labels: {kueue.x-k8s.io/job-uid: 249b4d2a-540e-4309-af67-67d770b99a6b}
    name: job-x0-a397c
    namespace: w1037-t0
    ownerReferences:
    - {apiVersion: batch/v1, blockOwnerDeletion: true, controller: true, kind: Job, name: x0, uid: 249b4d2a-540e-4309-af67-67d770b99a6b}
    uid: 52d1030d-bfe5-4cdd-b5a4-1ae357f71e48
  spec:
    active: true
    podSets:
    - count: 3
      name: main
      template:
        metadata:
          labels: {batch.kubernetes.io/job-name: x0}
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                - matchExpressions:
                  - key: model
                    operator: Gt
                    values: ['1']
          containers:
          - image: busybox:1.37
            name: main
            resources:
              limits: {example.com/gpu: '2'}
              requests: {cpu: '1'}
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
      topologyRequest: {podIndexLabel: batch.kubernetes.io/job-completion-index}
    priority: -10
    priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: low}
    queueName: team
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:30Z', message: ClusterQueue w1037-t0 is inactive, observedGeneration: 1, reason: Inadmissible,
      status: 'False', type: QuotaReserved}
    - {lastTransitionTime: '2026-12-30T06:04:35Z', message: Not all pods are ready or succeeded, observedGeneration: 1, reason: WaitForStart,
      status: 'False', type: PodsReady}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-30T06:04:32Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    labels: {kueue.x-k8s.io/job-uid: 25ed2fbb-a118-4452-a88d-01a90986ef59}
    name: job-x2-a0177
    namespace: w1037-t0
    ownerReferences:
    - {apiVersion: batch/v1, blockOwnerDeletion: true, controller: true, kind: Job, name: x2, uid: 25ed2fbb-a118-4452-a88d-01a90986ef59}
    uid: d966f501-1800-496e-957a-fb3f453c7c12
  spec:
    active: true
    podSets:
    - count: 3
      name: main
      template:
        metadata:
          labels: {batch.kubernetes.io/job-name: x2}
        spec:
          containers:
          - image: busybox:1.37
            name: main
            resources:
              limits: {example.com/gpu: '3'}
              requests: {cpu: '1'}
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          tolerations:
          - {key: spot, value: 'yes'}
      topologyRequest: {podIndexLabel: batch.kubernetes.io/job-completion-index}
    priority: 100
    priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: urgent}
    queueName: team
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:32Z', message: ClusterQueue w1037-t0 is inactive, observedGeneration: 1, reason: Inadmissible,
      status: 'False', type: QuotaReserved}
    - {lastTransitionTime: '2026-12-30T06:04:36Z', message: Not all pods are ready or succeeded, observedGeneration: 1, reason: WaitForStart,
      status: 'False', type: PodsReady}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-30T06:04:34Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    labels: {kueue.x-k8s.io/job-uid: 5e3be16d-ad8f-4a6c-a180-0526aa161c1f}
    name: job-x4-24323
    namespace: w1037-t0
    ownerReferences:
    - {apiVersion: batch/v1, blockOwnerDeletion: true, controller: true, kind: Job, name: x4, uid: 5e3be16d-ad8f-4a6c-a180-0526aa161c1f}
    uid: 545025b8-5e5c-4c3f-9c10-a0e2f750385d
  spec:
    active: true
    podSets:
    - count: 3
      name: main
      template:
        metadata:
          labels: {batch.kubernetes.io/job-name: x4}
        spec:
          containers:
          - image: busybox:1.37
            name: main
            resources:
              requests: {cpu: '1'}
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          tolerations:
          - {key: spot, value: 'no'}
      topologyRequest: {podIndexLabel: batch.kubernetes.io/job-completion-index}
    priority: -10
    priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: low}
    queueName: team
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:34Z', message: ClusterQueue w1037-t0 is inactive, observedGeneration: 1, reason: Inadmissible,
      status: 'False', type: QuotaReserved}
    - {lastTransitionTime: '2026-12-30T06:04:38Z', message: Not all pods are ready or succeeded, observedGeneration: 1, reason: WaitForStart,
      status: 'False', type: PodsReady}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    annotations: {kueue.x-k8s.io/is-group-workload: 'true'}
    creationTimestamp: '2026-12-30T06:04:25Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: x1
    namespace: w1037-t0
    ownerReferences:
    - {apiVersion: v1, kind: Pod, name: x1-3, uid: e244b2d5-2eeb-4e60-8dee-95003f1e4213}
    - {apiVersion: v1, kind: Pod, name: x1-0, uid: ef85cc98-ffaf-4600-94e9-f83ee9e47ed8}
    - {apiVersion: v1, kind: Pod, name: x1-1, uid: db087dd9-bb80-4a56-854d-ee1f868ea0a9}
    - {apiVersion: v1, kind: Pod, name: x1-2, uid: 37bd192e-8958-4e7c-8eac-8e318529d903}
    uid: bfd63f4f-3a43-43ab-a0b1-827974ea87cd
  spec:
    active: true
    podSets:
    - count: 1
      name: 2dd59f7d
      template:
        metadata: {}
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                - matchExpressions:
                  - key: model
                    operator: Gt
                    values: ['1']
          containers:
          - image: busybox:1.37
            name: main
            resources:
              limits: {example.com/gpu: '2'}
              requests: {cpu: 1001m, example.com/gpu: '2'}
          preemptionPolicy: PreemptLowerPriority
          priority: 0
          restartPolicy: Never
          schedulingGates:
          - {name: kueue.x-k8s.io/admission}
          - {name: kueue.x-k8s.io/topology}
          terminationGracePeriodSeconds: 30
          tolerations:
          - {key: spot, value: 'yes'}
          - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
          - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
      topologyRequest: {podIndexLabel: kueue.x-k8s.io/pod-group-pod-index}
    - count: 1
      name: 30d7dc2d
      template:
        metadata: {}
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                - matchExpressions:
                  - key: model
                    operator: In
                    values: ['1']
          containers:
          - image: busybox:1.37
            name: main
            resources:
              limits: {example.com/gpu: '2'}
              requests: {cpu: '1', example.com/gpu: '2'}
          preemptionPolicy: PreemptLowerPriority
          priority: 0
          restartPolicy: Never
          schedulingGates:
          - {name: kueue.x-k8s.io/admission}
          - {name: kueue.x-k8s.io/topology}
          terminationGracePeriodSeconds: 30
          tolerations:
          - {key: spot, value: 'yes'}
          - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
          - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
      topologyRequest: {podIndexLabel: kueue.x-k8s.io/pod-group-pod-index}
    - count: 2
      name: 982e7543
      template:
        metadata: {}
        spec:
          containers:
          - image: busybox:1.37
            name: main
            resources:
              limits: {example.com/gpu: '3'}
              requests: {cpu: 1002m, example.com/gpu: '3'}
          preemptionPolicy: PreemptLowerPriority
          priority: 0
          restartPolicy: Never
          schedulingGates:
          - {name: kueue.x-k8s.io/admission}
          - {name: kueue.x-k8s.io/topology}
          terminationGracePeriodSeconds: 30
          tolerations:
          - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
          - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
      topologyRequest: {podIndexLabel: kueue.x-k8s.io/pod-group-pod-index}
    priority: 0
    queueName: team
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:26Z', message: ClusterQueue w1037-t0 is inactive, observedGeneration: 1, reason: Inadmissible,
      status: 'False', type: QuotaReserved}
    - {lastTransitionTime: '2026-12-30T06:04:26Z', message: Not all pods are ready or succeeded, observedGeneration: 1, reason: WaitForStart,
      status: 'False', type: PodsReady}
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-total-count: '4', kueue.x-k8s.io/role-hash: 30d7dc2d}
    creationTimestamp: '2026-12-30T06:04:24Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 1
    labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: x1, kueue.x-k8s.io/queue-name: team}
    name: x1-0
    namespace: w1037-t0
    uid: ef85cc98-ffaf-4600-94e9-f83ee9e47ed8
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: model
              operator: In
              values: ['1']
    containers:
    - image: busybox:1.37
      name: main
      resources:
        limits: {example.com/gpu: '2'}
        requests: {cpu: '1', example.com/gpu: '2'}
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulingGates:
    - {name: kueue.x-k8s.io/admission}
    - {name: kueue.x-k8s.io/topology}
    terminationGracePeriodSeconds: 30
    tolerations:
    - {key: spot, value: 'yes'}
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:24Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Pending
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-total-count: '4', kueue.x-k8s.io/role-hash: 2dd59f7d}
    creationTimestamp: '2026-12-30T06:04:25Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 1
    labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: x1, kueue.x-k8s.io/queue-name: team}
    name: x1-1
    namespace: w1037-t0
    uid: db087dd9-bb80-4a56-854d-ee1f868ea0a9
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: model
              operator: Gt
              values: ['1']
    containers:
    - image: busybox:1.37
      name: main
      resources:
        limits: {example.com/gpu: '2'}
        requests: {cpu: 1001m, example.com/gpu: '2'}
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulingGates:
    - {name: kueue.x-k8s.io/admission}
    - {name: kueue.x-k8s.io/topology}
    terminationGracePeriodSeconds: 30
    tolerations:
    - {key: spot, value: 'yes'}
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:25Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Pending
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-total-count: '4', kueue.x-k8s.io/role-hash: 982e7543}
    creationTimestamp: '2026-12-30T06:04:25Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 1
    labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: x1, kueue.x-k8s.io/queue-name: team}
    name: x1-2
    namespace: w1037-t0
    uid: 37bd192e-8958-4e7c-8eac-8e318529d903
  spec:
    containers:
    - image: busybox:1.37
      name: main
      resources:
        limits: {example.com/gpu: '3'}
        requests: {cpu: 1002m, example.com/gpu: '3'}
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulingGates:
    - {name: kueue.x-k8s.io/admission}
    - {name: kueue.x-k8s.io/topology}
    terminationGracePeriodSeconds: 30
    tolerations:
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:25Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Pending
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-total-count: '4', kueue.x-k8s.io/role-hash: 982e7543}
    creationTimestamp: '2026-12-30T06:04:25Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 1
    labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: x1, kueue.x-k8s.io/queue-name: team}
    name: x1-3
    namespace: w1037-t0
    uid: e244b2d5-2eeb-4e60-8dee-95003f1e4213
  spec:
    containers:
    - image: busybox:1.37
      name: main
      resources:
        limits: {example.com/gpu: '3'}
        requests: {cpu: 1002m, example.com/gpu: '3'}
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulingGates:
    - {name: kueue.x-k8s.io/admission}
    - {name: kueue.x-k8s.io/topology}
    terminationGracePeriodSeconds: 30
    tolerations:
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:04:25Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Pending
kind: List
