# A strategic merge patch, for Kustomize and for `kubectl patch --patch-file`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kueue-controller-manager
  namespace: kueue-system
spec:
  template:
    spec:
      containers:
        - name: manager # only so that it stays the first container
        # No probes: while any container is unready or restarting, Kueue's webhooks have no
        # endpoint, and they fail closed.
        - name: podfinalizer
          image: podfinalizer:dev
          command: [podfinalizer]
          args: [run, --sidecar, --leader-elect, "--listen=:9464", --secure-metrics]
          env:
            - name: PODFINALIZER_DRY_RUN
              value: "false"
          ports:
            - name: podfinalizer
              containerPort: 9464
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
