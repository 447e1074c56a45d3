# Shaped like Kueue's installation: its names, ports, probes and security settings.
apiVersion: v1
kind: Namespace
metadata:
  name: kueue-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kueue-controller-manager, namespace: kueue-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kueue-controller-manager, namespace: kueue-system}
spec:
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {control-plane: controller-manager}
    spec:
      serviceAccountName: kueue-controller-manager
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: example.com/kueue:1
          ports:
            - {containerPort: 8081, protocol: TCP}
            - {containerPort: 8082, protocol: TCP}
            - {containerPort: 8443, protocol: TCP}
            - {containerPort: 9443, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 1
          resources:
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
