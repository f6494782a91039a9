{{- define "replicator.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end -}}
{{- end -}}

{{- define "replicator.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "replicator.apiGroup" -}}
{{ ternary "capsule.clastix.io" "tenant-replicator.dev" (eq .Values.mode "in-place") }}
{{- end -}}

{{/* The guards of this mode, each with what can happen without it. */}}
{{- define "replicator.guards" -}}
replicas: whoever can write in a namespace can change its replicas and forge their marks
{{- if eq .Values.mode "in-place" }}
tenantLabel: whoever can label a namespace can join any Tenant and receive its Secrets
{{- end }}
orphaning: a resource deleted with --cascade=orphan while no controller runs has its replicas pruned
{{- end -}}

{{/* The metadata of a cluster-scoped object. Takes the root context and a suffix for the name. */}}
{{- define "replicator.clusterMetadata" -}}
metadata:
  name: {{ include "replicator.name" (first .) }}{{ last . }}
  labels:
    {{- include "replicator.labels" (first .) | nindent 4 }}
{{- end -}}

{{- define "replicator.metadata" -}}
{{ include "replicator.clusterMetadata" (list . "") }}
  namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "replicator.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "replicator.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{/* Grants the controller the ClusterRole with the given suffix. */}}
{{- define "replicator.clusterRoleBinding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "replicator.clusterMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "replicator.name" (first .) }}{{ last . }}
{{ include "replicator.subjects" (first .) }}
{{- end -}}

{{/* Enforces the admission policy with the given suffix. */}}
{{- define "replicator.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "replicator.clusterMetadata" . }}
spec:
  policyName: {{ include "replicator.name" (first .) }}{{ last . }}
  validationActions: [Deny]
{{- end -}}
