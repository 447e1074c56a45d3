# No new pod can be made while the only old one keeps its name, and only reactivation frees that.
# trouble: deactivated
# says: accumulatedPastExecutionTimeSeconds
# avoids: create new pods
apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-total-count: '1', kueue.x-k8s.io/role-hash: f64ac347, kueue.x-k8s.io/workload: g,
      podfinalizer/same-name: 'true'}
    creationTimestamp: '2026-12-30T08:13:54Z'
    deletionGracePeriodSeconds: 0
    deletionTimestamp: '2026-12-30T08:14:35Z'
    finalizers: [kueue.x-k8s.io/managed]
    generation: 3
    labels: {kueue.x-k8s.io/cluster-queue-name: life-50550-172, kueue.x-k8s.io/local-queue-name: team, kueue.x-k8s.io/managed: 'true',
      kueue.x-k8s.io/max-exec-time-seconds: '40', kueue.x-k8s.io/pod-group-name: g, kueue.x-k8s.io/podset: f64ac347, kueue.x-k8s.io/queue-name: team}
    name: p0
    namespace: life-50550-172
    uid: a199559d-0c8c-4cbb-8117-9e4171630b77
  spec:
    containers:
    - args: [sh, -c, trap 'exit 1' USR1; trap 'exit 0' USR2; trap 'sleep 0; exit 143' TERM; sleep 9999 & wait]
      image: busybox:1.37
      name: main
      resources:
        requests: {cpu: 10m}
    nodeName: node-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    terminationGracePeriodSeconds: 10
    tolerations:
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T08:14:35Z', reason: PodFailed, status: 'False', type: Ready}
    - {lastTransitionTime: '2026-12-30T08:14:35Z', reason: PodFailed, status: 'False', type: ContainersReady}
    - {lastTransitionTime: '2026-12-30T08:13:55Z', status: 'True', type: PodScheduled}
    - {lastTransitionTime: '2026-12-30T08:14:34Z', message: The workload is deactivated due to exceeding the maximum execution
        time, reason: WorkloadEvictedDueToDeactivatedDueToMaximumExecutionTimeExceeded, status: 'True', type: TerminationTarget}
    phase: Failed
    startTime: '2026-12-30T08:13:55Z'
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    annotations: {kueue.x-k8s.io/is-group-workload: 'true'}
    creationTimestamp: '2026-12-30T08:13:54Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 2
    name: g
    namespace: life-50550-172
    ownerReferences:
    - {apiVersion: v1, kind: Pod, name: p0, uid: a199559d-0c8c-4cbb-8117-9e4171630b77}
    uid: 94de3fdf-839a-404d-99b2-80c23fe884b3
  spec:
    active: false
    maximumExecutionTimeSeconds: 40
    podSets:
    - count: 1
      name: f64ac347
      template:
        metadata: {}
        spec:
          containers:
          - args: [sh, -c, trap 'exit 1' USR1; trap 'exit 0' USR2; trap 'sleep 0; exit 143' TERM; sleep 9999 & wait]
            image: busybox:1.37
            name: main
            resources:
              requests: {cpu: 10m}
          preemptionPolicy: PreemptLowerPriority
          priority: 0
          restartPolicy: Never
          schedulingGates:
          - {name: kueue.x-k8s.io/admission}
          - {name: kueue.x-k8s.io/topology}
          terminationGracePeriodSeconds: 10
          tolerations:
          - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
          - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
      topologyRequest: {podIndexLabel: kueue.x-k8s.io/pod-group-pod-index}
    priority: 0
    queueName: team
  status:
    accumulatedPastExecutionTimeSeconds: 42
    conditions:
    - {lastTransitionTime: '2026-12-30T08:14:36Z', message: The workload is deactivated due to exceeding the maximum execution
        time, observedGeneration: 2, reason: Pending, status: 'False', type: QuotaReserved}
    - {lastTransitionTime: '2026-12-30T08:14:34Z', message: The workload is deactivated due to exceeding the maximum execution
        time, observedGeneration: 2, reason: DeactivatedDueToMaximumExecutionTimeExceeded, status: 'True', type: Evicted}
    - {lastTransitionTime: '2026-12-30T08:14:36Z', message: The workload has no reservation, observedGeneration: 2, reason: NoReservation,
      status: 'False', type: Admitted}
    - {lastTransitionTime: '2026-12-30T08:14:36Z', message: The workload is deactivated due to exceeding the maximum execution
        time, observedGeneration: 2, reason: DeactivatedDueToMaximumExecutionTimeExceeded, status: 'False', type: Requeued}
    - {lastTransitionTime: '2026-12-30T08:14:34Z', message: exceeding the maximum execution time, observedGeneration: 2, reason: MaximumExecutionTimeExceeded,
      status: 'True', type: DeactivationTarget}
    - {lastTransitionTime: '2026-12-30T08:14:36Z', message: Not all pods are ready or succeeded, observedGeneration: 2, reason: WaitForStart,
      status: 'False', type: PodsReady}
    - {lastTransitionTime: '2026-12-30T08:14:35Z', message: The workload is deactivated due to exceeding the maximum execution
        time, observedGeneration: 2, reason: DeactivatedDueToMaximumExecutionTimeExceeded, status: 'True', type: WaitingForReplacementPods}
    schedulingStats:
      evictions:
      - {count: 1, reason: Deactivated, underlyingCause: MaximumExecutionTimeExceeded}
- apiVersion: v1
  kind: Node
  metadata: {creationTimestamp: '2026-12-30T08:10:41Z', name: node-1, uid: 31aa9dd4-e7df-4743-a8e4-92a892bd0298}
  spec: {}
  status:
    conditions:
    - {lastHeartbeatTime: null, lastTransitionTime: '2026-12-30T08:10:41Z', reason: KubeletReady, status: 'True', type: Ready}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: {architecture: '', bootID: '', containerRuntimeVersion: '', kernelVersion: '', kubeProxyVersion: '', kubeletVersion: '',
      machineID: '', operatingSystem: '', osImage: '', systemUUID: ''}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata: {creationTimestamp: '2026-12-30T08:13:53Z', generation: 1, name: team, namespace: life-50550-172, uid: 53a7b0b4-344f-47a8-a0a7-f6f66c0b96fb}
  spec: {clusterQueue: life-50550-172, stopPolicy: None}
  status:
    admittedWorkloads: 0
    conditions:
    - {lastTransitionTime: '2026-12-30T08:13:53Z', message: Can submit new workloads to localQueue, observedGeneration: 1,
      reason: Ready, status: 'True', type: Active}
    flavorsReservation:
    - name: any
      resources:
      - {name: cpu, total: '0'}
    pendingWorkloads: 0
    reservingWorkloads: 0
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata:
    creationTimestamp: '2026-12-30T08:13:53Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 1
    name: life-50550-172
    uid: 085a7101-6bf2-44ca-9ce4-e910a4bb9a46
  spec:
    flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: TryNextFlavor}
    namespaceSelector: {}
    preemption:
      borrowWithinCohort: {policy: Never}
      reclaimWithinCohort: Never
      withinClusterQueue: LowerPriority
    queueingStrategy: BestEffortFIFO
    resourceGroups:
    - coveredResources: [cpu]
      flavors:
      - name: any
        resources:
        - {name: cpu, nominalQuota: '1'}
    stopPolicy: None
  status:
    admittedWorkloads: 0
    conditions:
    - {lastTransitionTime: '2026-12-30T08:13:53Z', message: Can admit new workloads, observedGeneration: 1, reason: Ready,
      status: 'True', type: Active}
    flavorsReservation:
    - name: any
      resources:
      - {borrowed: '0', name: cpu, total: '0'}
    pendingWorkloads: 0
    reservingWorkloads: 0
kind: List
