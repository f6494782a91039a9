# Kubernetes fills in the rules from every ClusterRole with the label below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-aggregated") }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        tenant-replicator.dev/aggregate-to-controller: "true"
{{- $rules := include "replicator.kindRules" . | trim }}
{{- if not .Values.namespaces }}
---
{{ include "replicator.clusterRoleBinding" (list . "-aggregated") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-kinds") }}
rules:
  {{- $rules | nindent 2 }}
---
{{ include "replicator.clusterRoleBinding" (list . "-kinds") }}
{{- else }}
{{- $absent := include "replicator.absentNamespaces" . | fromJsonArray }}
{{- $impersonation := include "replicator.impersonationRule" . }}
{{- range $namespace := uniq .Values.namespaces }}
{{- if not (has $namespace $absent) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "replicator.clusterMetadata" (list $ "-kinds") }}
  namespace: {{ quote $namespace }}
rules:
  {{- $rules | nindent 2 }}
  {{- $impersonation | nindent 2 }}
{{- range $suffix, $kind := dict "-kinds" "Role" "-aggregated" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "replicator.clusterMetadata" (list $ $suffix) }}
  namespace: {{ quote $namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "replicator.name" $ }}{{ $suffix }}
{{ include "replicator.subjects" $ }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
