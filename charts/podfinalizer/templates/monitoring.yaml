{{- define "podfinalizer.extraMetadata" -}}
name: {{ include "podfinalizer.name" .root }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- merge (include "podfinalizer.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "podfinalizer.extraMetadata" (dict "root" . "labels" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "podfinalizer.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: podfinalizer
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "podfinalizer.extraMetadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podfinalizer.extraMetadata" (dict "root" . "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  podfinalizer.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
