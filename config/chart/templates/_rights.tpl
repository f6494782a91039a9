{{/* The rights that reach Secrets. A limited install has them in its namespaces only. */}}
{{- define "replicator.kindRules" -}}
{{- $rbac := (include "replicator.settings" . | fromYaml).rbac -}}
{{- range $rbac.kinds }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- with $rbac.bindableClusterRoles }}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: {{ toJson . }}
  verbs: [bind]
{{- end }}
{{- end -}}

{{- define "replicator.impersonationRule" -}}
- apiGroups: [""]
  resources: [serviceaccounts]
  {{- with (include "replicator.settings" . | fromYaml).rbac.impersonatedNames }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: [impersonate]
{{- end -}}

{{/*
The listed namespaces that can hold no Role yet, as JSON. Without a cluster to ask, as in
`helm template`, all are taken to exist.
*/}}
{{- define "replicator.absentNamespaces" -}}
{{- $absent := list -}}
{{- if .Values.namespaces -}}
{{- with (lookup "v1" "Namespace" "" "").items -}}
{{- $open := dict $.Release.Namespace true -}}
{{- range . }}{{ if not .metadata.deletionTimestamp }}{{ $_ := set $open .metadata.name true }}{{ end }}{{ end -}}
{{- range $.Values.namespaces }}{{ if not (hasKey $open .) }}{{ $absent = append $absent . }}{{ end }}{{ end -}}
{{- end -}}
{{- end -}}
{{ toJson $absent }}
{{- end -}}
