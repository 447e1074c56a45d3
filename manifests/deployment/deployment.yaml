apiVersion: v1
kind: ServiceAccount
metadata:
  name: podfinalizer
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podfinalizer
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: podfinalizer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podfinalizer
    spec:
      serviceAccountName: podfinalizer
      terminationGracePeriodSeconds: 10
      containers:
        - name: podfinalizer
          image: podfinalizer:dev
          command: [podfinalizer]
          args: [run, --leader-elect, "--listen=:9464", --secure-metrics]
          env:
            - name: PODFINALIZER_DRY_RUN
              value: "false"
          ports:
            - name: podfinalizer
              containerPort: 9464
          livenessProbe:
            httpGet: {path: /healthz, port: podfinalizer, scheme: HTTPS}
            initialDelaySeconds: 10
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: podfinalizer, scheme: HTTPS}
            timeoutSeconds: 10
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
