{{- $name := include "podfinalizer.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podfinalizer.labels" . | nindent 4 }}
---
# The controller would create it, but then it would outlive the release.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podfinalizer.labels" . | nindent 4 }}

{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $create := merge (dict "verbs" (list "create")) $leases }}
{{- $renew := merge (dict "verbs" (list "get" "update") "resourceNames" (list $name)) $leases }}
{{- include "podfinalizer.role" (dict "root" . "name" (printf "%s-lease" $name) "namespace" .Release.Namespace "rules" (list $create $renew)) }}

{{- $rules := (.Files.Get "files/namespace-rbac.yaml" | splitList "\n---\n" | first | fromYaml).rules }}
{{- $namespaces := dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "list" "watch") }}
{{- $clusterRules := append $rules $namespaces }}
{{- with .Values.namespaces }}
{{- $clusterRules = list (merge (dict "resourceNames" .) $namespaces) }}
{{- end }}
{{- $queues := dict "apiGroups" (list "kueue.x-k8s.io") "resources" (list "clusterqueues" "cohorts") "verbs" (list "list") }}
{{- $clusterRules = append $clusterRules $queues }}
{{- range $group, $resource := dict "authentication.k8s.io" "tokenreviews" "authorization.k8s.io" "subjectaccessreviews" }}
{{- $clusterRules = append $clusterRules (dict "apiGroups" (list $group) "resources" (list $resource) "verbs" (list "create")) }}
{{- end }}
{{- range .Values.namespaces }}
{{- include "podfinalizer.role" (dict "root" $ "name" $name "namespace" . "rules" $rules) }}
{{- end }}
{{- include "podfinalizer.role" (dict "root" . "name" $name "namespace" "" "rules" $clusterRules) }}
