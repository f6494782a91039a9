{{- define "replicator.name" -}}
{{- /* As a dependency the chart is named by its alias, which may have capitals. */ -}}
{{- $name := .Values.nameOverride | default (lower .Chart.Name) -}}
{{- $name = contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" }}
{{- end -}}

{{- define "replicator.account" -}}
{{ .Values.serviceAccount.name | default (include "replicator.name" .) }}
{{- end -}}

{{/* No value reaches these, because a Deployment's selector cannot change. */}}
{{- define "replicator.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root context and the labels that this object has beside the common ones. */}}
{{- define "replicator.labels" -}}
{{- $root := first . -}}
{{- $selector := include "replicator.selector" $root -}}
{{- $more := dict -}}
{{- range $labels := list $root.Values.commonLabels (last .) -}}
{{- range $key, $value := $labels -}}
{{- if hasKey (fromYaml $selector) $key -}}
{{- fail (printf "the label %s selects the pods, and no value may set it" $key) -}}
{{- end -}}
{{- $_ := set $more $key (toString $value) -}}
{{- end -}}
{{- end -}}
{{ $selector }}
{{- with $more }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "replicator.apiGroup" -}}
{{ if include "replicator.inPlace" . }}capsule.clastix.io{{ else }}tenant-replicator.dev{{ end }}
{{- end -}}

{{/* Empty where the cluster lacks ValidatingAdmissionPolicy v1. */}}
{{- define "replicator.servesPolicies" -}}
{{- /* `helm template` knows no kinds, and has only the version to go by. */ -}}
{{- $served := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration" -}}
{{- $served = .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" -}}
{{- end -}}
{{- if $served }}true{{ end -}}
{{- end -}}

{{/* The guards of this mode, each with what can happen without it. */}}
{{- define "replicator.guards" -}}
replicas: whoever can write in a namespace can change its replicas and forge their marks
{{- if include "replicator.inPlace" . }}
tenantLabel: whoever can label a namespace can join any Tenant and receive its Secrets
{{- end }}
orphaning: a resource deleted with --cascade=orphan while no controller runs has its replicas pruned
{{- end -}}

{{/* The metadata of a cluster-scoped object. Takes the root context and a suffix for the name. */}}
{{- define "replicator.clusterMetadata" -}}
metadata:
  name: {{ include "replicator.name" (first .) }}{{ last . }}
  labels:
    {{- include "replicator.labels" (list (first .) dict) | nindent 4 }}
{{- end -}}

{{- define "replicator.metadata" -}}
{{ include "replicator.clusterMetadata" (list . "") }}
  namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{/* Takes the root context, a name, and values with optional labels, annotations and namespace. */}}
{{- define "replicator.customMetadata" -}}
{{- $values := last . -}}
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "replicator.labels" (list (first .) $values.labels) | nindent 4 }}
  {{- with $values.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
  namespace: {{ $values.namespace | default (first .).Release.Namespace | quote }}
{{- end -}}

{{- define "replicator.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "replicator.account" . }}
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
