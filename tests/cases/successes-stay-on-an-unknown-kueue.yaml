# Nothing shows Kueue's version, so db-1 stays.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-0
    uid: 4a0b8896-cd09-5413-8f03-761b9dd027ec
    creationTimestamp: '2026-01-05T10:00:00Z'
    labels:
      kueue.x-k8s.io/managed: 'true'
      kueue.x-k8s.io/pod-group-name: g
    annotations:
      example.com/expect: release statefulset
      kueue.x-k8s.io/role-hash: main
      kueue.x-k8s.io/pod-group-total-count: '2'
    finalizers:
    - kueue.x-k8s.io/managed
    deletionTimestamp: '2026-01-05T10:30:00Z'
    deletionGracePeriodSeconds: 0
    ownerReferences:
    - apiVersion: apps/v1
      kind: StatefulSet
      name: db
      uid: d396dfdd-5d98-5b4f-b836-71cfea49423b
      controller: true
    namespace: unknown-kueue
  spec:
    containers:
    - name: main
      image: example.com/app:1
    nodeName: node-1
  status:
    phase: Failed
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-1
    uid: 0dc3a83f-4e35-59f2-9add-b49a5058ba9f
    creationTimestamp: '2026-01-05T10:00:00Z'
    labels:
      kueue.x-k8s.io/managed: 'true'
      kueue.x-k8s.io/pod-group-name: g
    annotations:
      example.com/expect: hold counted
      kueue.x-k8s.io/role-hash: main
      kueue.x-k8s.io/pod-group-total-count: '2'
    finalizers:
    - kueue.x-k8s.io/managed
    deletionTimestamp: '2026-01-05T10:30:00Z'
    deletionGracePeriodSeconds: 0
    ownerReferences:
    - apiVersion: apps/v1
      kind: StatefulSet
      name: db
      uid: d396dfdd-5d98-5b4f-b836-71cfea49423b
      controller: true
    namespace: unknown-kueue
  spec:
    containers:
    - name: main
      image: example.com/app:1
    nodeName: node-1
  status:
    phase: Succeeded
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: g
    uid: 319f8f3c-3b2c-58f4-8351-c21b05580088
    creationTimestamp: '2026-01-05T10:01:00Z'
    finalizers:
    - kueue.x-k8s.io/resource-in-use
    ownerReferences:
    - apiVersion: v1
      kind: Pod
      name: db-0
      uid: 4a0b8896-cd09-5413-8f03-761b9dd027ec
    - apiVersion: v1
      kind: Pod
      name: db-1
      uid: 0dc3a83f-4e35-59f2-9add-b49a5058ba9f
    annotations:
      kueue.x-k8s.io/is-group-workload: 'true'
    namespace: unknown-kueue
  spec:
    queueName: team
    active: true
    podSets:
    - name: main
      count: 2
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: main
            image: example.com/app:1
  status:
    conditions:
    - type: Evicted
      status: 'True'
      reason: PodsReadyTimeout
      message: ''
      lastTransitionTime: '2026-01-05T10:20:00Z'
