{{- define "podfinalizer.name" -}}
{{- ternary .Release.Name (printf "%s-podfinalizer" .Release.Name) (contains "podfinalizer" .Release.Name) | trunc 57 | trimSuffix "-" -}}
{{- end }}

{{/* A number from a values file is a float, which would be printed as 2.0260105e+07. */}}
{{- define "podfinalizer.tag" -}}
{{- $tag := .Values.image.tag }}
{{- ternary (toString (int64 $tag)) (toString $tag) (kindIs "float64" $tag) | replace "<nil>" "" | default .Chart.AppVersion -}}
{{- end }}

{{- define "podfinalizer.selector" -}}
app.kubernetes.io/name: podfinalizer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "podfinalizer.labels" -}}
{{ include "podfinalizer.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A role and its binding. Takes root, name, rules, a namespace unless it is cluster-wide,
and an account unless that is the controller's. */}}
{{- define "podfinalizer.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- range list $kind (printf "%sBinding" $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $.name }}
  {{- with $.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "podfinalizer.labels" $.root | nindent 4 }}
{{- if eq . $kind }}
rules: {{- toYaml $.rules | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $.account | default (include "podfinalizer.name" $.root) }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
