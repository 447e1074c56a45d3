{{- $name := include "podfinalizer.name" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podfinalizer.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "podfinalizer.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podfinalizer.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 10
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: podfinalizer
          image: {{ printf "%s:%s" .Values.image.repository (include "podfinalizer.tag" .) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [podfinalizer]
          args: [run, --leader-elect, "--listen=:9464", --secure-metrics]
          env:
            {{- with .Values }}
            {{- range $flag, $value := dict
              "DRY_RUN" .dryRun "NAMESPACE" (join "," .namespaces) "DISABLE_RULE" (join "," .disabledRules)
              "ABANDONED_AFTER" .abandonedAfter "HEAD_START" .headStart "MANAGED_ONLY" .managedOnly
              "WORKERS" .workers "QPS" .qps "LOG_LEVEL" .logLevel "LEASE" $name
              "KUEUE_DEPLOYMENT" .kueueDeployment }}
            {{- if not (has (toString $value) (list "" "<nil>")) }}
            - name: PODFINALIZER_{{ $flag }}
              value: {{ $value | toString | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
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
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
