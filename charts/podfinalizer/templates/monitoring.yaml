{{- define "podfinalizer.extraMetadata" -}}
name: {{ include "podfinalizer.name" .root }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- merge (include "podfinalizer.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
{{- $scraper := printf "%s-scraper" (include "podfinalizer.name" .) }}
---
# The certificate is self-signed, so Prometheus sends a token that is good for nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $scraper }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podfinalizer.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $scraper }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podfinalizer.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $scraper }}
{{- $rule := dict "nonResourceURLs" (list "/metrics") "verbs" (list "get") }}
{{- include "podfinalizer.role" (dict "root" . "name" $scraper "account" $scraper "namespace" "" "rules" (list $rule)) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "podfinalizer.extraMetadata" (dict "root" . "labels" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "podfinalizer.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: podfinalizer
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        credentials: {name: {{ $scraper }}, key: token}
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
