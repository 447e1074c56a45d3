{{- if .Values.viewerRole }}
{{- $role := .Files.Get "files/viewer-rbac.yaml" | fromYaml }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role.metadata.name }}
  labels: {{- include "podfinalizer.labels" . | nindent 4 }}
rules: {{- toYaml $role.rules | nindent 2 }}
{{- end }}
