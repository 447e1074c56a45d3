# Roles of 2, 3 and 4 GPUs would fit flavors of 4 and 5. Kueue does not find how, even when the queue is idle.
# about: x5
# trouble: inadmissible
# says: each role in turn
apiVersion: v1
items:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    creationTimestamp: '2026-12-30T06:05:01Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: w1060-f0
    uid: b959f907-bf82-49c6-9bdf-c71bb9667aeb
  spec: {}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    creationTimestamp: '2026-12-30T06:05:01Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: w1060-f1
    uid: a4395fbd-9e37-403d-bf67-f02993a13cc6
  spec: {}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata:
    creationTimestamp: '2026-12-30T06:05:01Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: w1060-t0
    uid: 16b5b6b4-5864-4454-bae0-2a3b4633f322
  spec:
    flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: TryNextFlavor}
    namespaceSelector: {}
    preemption:
      borrowWithinCohort: {policy: Never}
      reclaimWithinCohort: Never
      withinClusterQueue: Never
    queueingStrategy: BestEffortFIFO
    resourceGroups:
    - coveredResources: [example.com/gpu, cpu]
      flavors:
      - name: w1060-f1
        resources:
        - {name: example.com/gpu, nominalQuota: '4'}
        - {name: cpu, nominalQuota: '8'}
      - name: w1060-f0
        resources:
        - {name: example.com/gpu, nominalQuota: '5'}
        - {name: cpu, nominalQuota: '10'}
    stopPolicy: None
  status:
    admittedWorkloads: 1
    conditions:
    - {lastTransitionTime: '2026-12-30T06:05:01Z', message: Can admit new workloads, observedGeneration: 1, reason: Ready,
      status: 'True', type: Active}
    flavorsReservation:
    - name: w1060-f1
      resources:
      - {borrowed: '0', name: cpu, total: '1'}
      - {borrowed: '0', name: example.com/gpu, total: '4'}
    - name: w1060-f0
      resources:
      - {borrowed: '0', name: cpu, total: '0'}
      - {borrowed: '0', name: example.com/gpu, total: '0'}
    pendingWorkloads: 1
    reservingWorkloads: 1
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata: {creationTimestamp: '2026-12-30T06:05:01Z', generation: 1, name: team, namespace: w1060-t0, uid: e8d5a2d8-b772-4bbb-b0ce-aca0eae75c71}
  spec: {clusterQueue: w1060-t0, stopPolicy: None}
  status:
    admittedWorkloads: 1
    conditions:
    - {lastTransitionTime: '2026-12-30T06:05:01Z', message: Can submit new workloads to localQueue, observedGeneration: 1,
      reason: Ready, status: 'True', type: Active}
    flavorsReservation:
    - name: w1060-f1
      resources:
      - {name: cpu, total: '1'}
      - {name: example.com/gpu, total: '4'}
    - name: w1060-f0
      resources:
      - {name: cpu, total: '0'}
      - {name: example.com/gpu, total: '0'}
    pendingWorkloads: 1
    reservingWorkloads: 1
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: '2026-12-30T06:05:00Z'
    labels: {kubernetes.io/metadata.name: w1060-t0, team: w1060-t0}
    name: w1060-t0
    uid: ba558c44-a0d8-4b57-b645-5062297b39a4
  spec:
    finalizers: [kubernetes]
  status: {phase: Active}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-30T06:05:03Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    labels: {kueue.x-k8s.io/job-uid: 3298ae5c-d008-45ac-acb8-1e061aa29412}
    name: pod-x0-f3466
    namespace: w1060-t0
    ownerReferences:
    - {apiVersion: v1, blockOwnerDeletion: true, controller: true, kind: Pod, name: x0, uid: 3298ae5c-d008-45ac-acb8-1e061aa29412}
    uid: 2de48fc0-0149-408f-9abc-14f84945be45
  spec:
    active: true
    podSets:
    - count: 1
      name: main
      template:
        metadata: {}
        spec:
          containers:
          - image: busybox:1.37
            name: main
            resources:
              limits: {example.com/gpu: '4'}
              requests: {cpu: '1', example.com/gpu: '4'}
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
    priority: 0
    queueName: team
  status:
    admission:
      clusterQueue: w1060-t0
      podSetAssignments:
      - count: 1
        flavors: {cpu: w1060-f1, example.com/gpu: w1060-f1}
        name: main
        resourceUsage: {cpu: '1', example.com/gpu: '4'}
    conditions:
    - {lastTransitionTime: '2026-12-30T06:05:04Z', message: Quota reserved in ClusterQueue w1060-t0, observedGeneration: 1,
      reason: QuotaReserved, status: 'True', type: QuotaReserved}
    - {lastTransitionTime: '2026-12-30T06:05:04Z', message: The workload is admitted, observedGeneration: 1, reason: Admitted,
      status: 'True', type: Admitted}
    - {lastTransitionTime: '2026-12-30T06:05:11Z', message: All pods reached readiness and the workload is running, observedGeneration: 1,
      reason: Started, status: 'True', type: PodsReady}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    annotations: {kueue.x-k8s.io/is-group-workload: 'true'}
    creationTimestamp: '2026-12-30T06:05:10Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: x5
    namespace: w1060-t0
    ownerReferences:
    - {apiVersion: v1, kind: Pod, name: x5-0, uid: ace22393-c0cd-43c3-837f-928366930dc7}
    - {apiVersion: v1, kind: Pod, name: x5-1, uid: effd14cd-6683-4f39-a098-7c83bc009907}
    - {apiVersion: v1, kind: Pod, name: x5-2, uid: 418ee807-01b1-4282-88dd-f47078b4d6bb}
    uid: 7d1be498-72fa-43e9-9b52-704a833bd91b
  spec:
    active: true
    podSets:
    - count: 1
      name: 24c4e88f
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
              requests: {cpu: '1', example.com/gpu: '2'}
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
    - count: 1
      name: 874412c8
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
          - {key: spot, value: 'yes'}
          - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
          - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
      topologyRequest: {podIndexLabel: kueue.x-k8s.io/pod-group-pod-index}
    - count: 1
      name: 9b8a51f0
      template:
        metadata: {}
        spec:
          containers:
          - image: busybox:1.37
            name: main
            resources:
              limits: {example.com/gpu: '2'}
              requests: {cpu: 1001m, example.com/gpu: '2'}
          initContainers:
          - image: busybox:1.37
            name: first
            resources:
              limits: {example.com/gpu: '4'}
              requests: {cpu: 1001m, example.com/gpu: '4'}
          nodeSelector: {model: '1'}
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
    priority: 10
    priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: high}
    queueName: team
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:05:11Z', message: 'couldn''t assign flavors to pod set 9b8a51f0: insufficient quota
        for example.com/gpu in flavor w1060-f0, previously considered podsets requests (5) + current podset request (4) >
        maximum capacity (5), insufficient unused quota for example.com/gpu in flavor w1060-f1, 4 more needed', observedGeneration: 1,
      reason: Pending, status: 'False', type: QuotaReserved}
    - {lastTransitionTime: '2026-12-30T06:05:11Z', message: Not all pods are ready or succeeded, observedGeneration: 1, reason: WaitForStart,
      status: 'False', type: PodsReady}
    resourceRequests:
    - name: 24c4e88f
      resources: {cpu: '1', example.com/gpu: '2'}
    - name: 874412c8
      resources: {cpu: 1002m, example.com/gpu: '3'}
    - name: 9b8a51f0
      resources: {cpu: 1001m, example.com/gpu: '4'}
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/role-hash: ac2c37b2, kueue.x-k8s.io/workload: pod-x0-f3466}
    creationTimestamp: '2026-12-30T06:05:03Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 2
    labels: {kueue.x-k8s.io/cluster-queue-name: w1060-t0, kueue.x-k8s.io/local-queue-name: team, kueue.x-k8s.io/managed: 'true',
      kueue.x-k8s.io/podset: main, kueue.x-k8s.io/queue-name: team}
    name: x0
    namespace: w1060-t0
    uid: 3298ae5c-d008-45ac-acb8-1e061aa29412
  spec:
    containers:
    - image: busybox:1.37
      name: main
      resources:
        limits: {example.com/gpu: '4'}
        requests: {cpu: '1', example.com/gpu: '4'}
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    terminationGracePeriodSeconds: 30
    tolerations:
    - {key: spot, value: 'yes'}
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:05:11Z', reason: Probed, status: 'True', type: Ready}
    - {lastTransitionTime: '2026-12-30T06:05:03Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Running
    startTime: '2026-12-30T06:05:11Z'
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-total-count: '3', kueue.x-k8s.io/role-hash: 24c4e88f}
    creationTimestamp: '2026-12-30T06:05:09Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 1
    labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: x5, kueue.x-k8s.io/priority-class: high, kueue.x-k8s.io/queue-name: team}
    name: x5-0
    namespace: w1060-t0
    uid: ace22393-c0cd-43c3-837f-928366930dc7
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
        requests: {cpu: '1', example.com/gpu: '2'}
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
    - {lastTransitionTime: '2026-12-30T06:05:09Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Pending
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-total-count: '3', kueue.x-k8s.io/role-hash: 9b8a51f0}
    creationTimestamp: '2026-12-30T06:05:09Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 1
    labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: x5, kueue.x-k8s.io/priority-class: high, kueue.x-k8s.io/queue-name: team}
    name: x5-1
    namespace: w1060-t0
    uid: effd14cd-6683-4f39-a098-7c83bc009907
  spec:
    containers:
    - image: busybox:1.37
      name: main
      resources:
        limits: {example.com/gpu: '2'}
        requests: {cpu: 1001m, example.com/gpu: '2'}
    initContainers:
    - image: busybox:1.37
      name: first
      resources:
        limits: {example.com/gpu: '4'}
        requests: {cpu: 1001m, example.com/gpu: '4'}
    nodeSelector: {model: '1'}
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
    - {lastTransitionTime: '2026-12-30T06:05:09Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Pending
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-total-count: '3', kueue.x-k8s.io/role-hash: 874412c8}
    creationTimestamp: '2026-12-30T06:05:10Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 1
    labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: x5, kueue.x-k8s.io/priority-class: high, kueue.x-k8s.io/queue-name: team}
    name: x5-2
    namespace: w1060-t0
    uid: 418ee807-01b1-4282-88dd-f47078b4d6bb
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
    - {key: spot, value: 'yes'}
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T06:05:10Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Pending
kind: List
