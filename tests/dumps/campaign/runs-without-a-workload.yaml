# Kueue makes no Workload while one pod still runs, and a restart does not change that.
# trouble: not-queued
# says: kubectl delete pod zoo-0 --wait=false
# avoids: rollout restart
apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-serving: 'true', kueue.x-k8s.io/pod-group-total-count: '2', kueue.x-k8s.io/role-hash: f64ac347,
      kueue.x-k8s.io/workload: g}
    creationTimestamp: '2026-12-30T08:35:29Z'
    finalizers: [kueue.x-k8s.io/managed]
    generateName: zoo-
    generation: 2
    labels: {app: zoo, apps.kubernetes.io/pod-index: '0', controller-revision-hash: zoo-67d4779475, kueue.x-k8s.io/cluster-queue-name: life-50785-831,
      kueue.x-k8s.io/local-queue-name: team, kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: g, kueue.x-k8s.io/podset: f64ac347,
      kueue.x-k8s.io/queue-name: team, statefulset.kubernetes.io/pod-name: zoo-0}
    name: zoo-0
    namespace: life-50785-831
    ownerReferences:
    - {apiVersion: apps/v1, blockOwnerDeletion: true, controller: true, kind: StatefulSet, name: zoo, uid: fdc4d878-56bf-4f98-b25a-f61c3b501a25}
    uid: 22a9c2fe-57bd-484e-9716-b3da48e61601
  spec:
    containers:
    - args: [sh, -c, trap 'exit 1' USR1; trap 'exit 0' USR2; trap 'sleep 3; exit 0' TERM; sleep 9999 & wait]
      image: busybox:1.37
      name: main
      resources:
        requests: {cpu: 10m}
    hostname: zoo-0
    nodeName: node-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    subdomain: zoo
    terminationGracePeriodSeconds: 10
    tolerations:
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T08:35:31Z', reason: Probed, status: 'True', type: Ready}
    - {lastTransitionTime: '2026-12-30T08:35:31Z', status: 'True', type: PodScheduled}
    phase: Running
    startTime: '2026-12-30T08:35:31Z'
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {kueue.x-k8s.io/pod-group-serving: 'true', kueue.x-k8s.io/pod-group-total-count: '2', kueue.x-k8s.io/role-hash: f64ac347}
    creationTimestamp: '2026-12-30T08:35:30Z'
    finalizers: [kueue.x-k8s.io/managed]
    generateName: zoo-
    generation: 1
    labels: {app: zoo, apps.kubernetes.io/pod-index: '1', controller-revision-hash: zoo-67d4779475, kueue.x-k8s.io/managed: 'true',
      kueue.x-k8s.io/pod-group-name: g, kueue.x-k8s.io/queue-name: team, statefulset.kubernetes.io/pod-name: zoo-1}
    name: zoo-1
    namespace: life-50785-831
    ownerReferences:
    - {apiVersion: apps/v1, blockOwnerDeletion: true, controller: true, kind: StatefulSet, name: zoo, uid: fdc4d878-56bf-4f98-b25a-f61c3b501a25}
    uid: 275b55a2-011c-446f-9d19-2f79a24f7e7e
  spec:
    containers:
    - args: [sh, -c, trap 'exit 1' USR1; trap 'exit 0' USR2; trap 'sleep 3; exit 0' TERM; sleep 9999 & wait]
      image: busybox:1.37
      name: main
      resources:
        requests: {cpu: 10m}
    hostname: zoo-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulingGates:
    - {name: kueue.x-k8s.io/admission}
    - {name: kueue.x-k8s.io/topology}
    subdomain: zoo
    terminationGracePeriodSeconds: 10
    tolerations:
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-30T08:35:30Z', message: Scheduling is blocked due to non-empty scheduling gates, reason: SchedulingGated,
      status: 'False', type: PodScheduled}
    phase: Pending
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {creationTimestamp: '2026-12-30T08:34:20Z', generation: 1, name: zoo, namespace: life-50785-831, uid: fdc4d878-56bf-4f98-b25a-f61c3b501a25}
  spec:
    ordinals: {start: 0}
    persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
    podManagementPolicy: Parallel
    replicas: 2
    revisionHistoryLimit: 10
    selector:
      matchLabels: {app: zoo}
    serviceName: zoo
    template:
      metadata:
        annotations: {kueue.x-k8s.io/pod-group-serving: 'true', kueue.x-k8s.io/pod-group-total-count: '2'}
        labels: {app: zoo, kueue.x-k8s.io/pod-group-name: g, kueue.x-k8s.io/queue-name: team}
      spec:
        containers:
        - args: [sh, -c, trap 'exit 1' USR1; trap 'exit 0' USR2; trap 'sleep 3; exit 0' TERM; sleep 9999 & wait]
          image: busybox:1.37
          name: main
          resources:
            requests: {cpu: 10m}
        restartPolicy: Always
        terminationGracePeriodSeconds: 10
    updateStrategy:
      rollingUpdate: {partition: 0}
      type: RollingUpdate
  status: {availableReplicas: 1, collisionCount: 0, currentReplicas: 2, currentRevision: zoo-67d4779475, observedGeneration: 1,
    readyReplicas: 1, replicas: 2, updateRevision: zoo-67d4779475, updatedReplicas: 2}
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
  metadata: {creationTimestamp: '2026-12-30T08:34:19Z', generation: 1, name: team, namespace: life-50785-831, uid: d5992297-d67f-4446-8d91-d2db537340d5}
  spec: {clusterQueue: life-50785-831, stopPolicy: None}
  status:
    admittedWorkloads: 0
    conditions:
    - {lastTransitionTime: '2026-12-30T08:34:41Z', message: Can submit new workloads to localQueue, observedGeneration: 1,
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
    creationTimestamp: '2026-12-30T08:34:18Z'
    finalizers: [kueue.x-k8s.io/resource-in-use]
    generation: 3
    name: life-50785-831
    uid: 882c4a2b-4887-4488-9d78-5018434391c6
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
    - {lastTransitionTime: '2026-12-30T08:34:40Z', message: Can admit new workloads, observedGeneration: 3, reason: Ready,
      status: 'True', type: Active}
    flavorsReservation:
    - name: any
      resources:
      - {borrowed: '0', name: cpu, total: '0'}
    pendingWorkloads: 0
    reservingWorkloads: 0
kind: List
