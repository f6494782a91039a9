{{/*
The defaults that bear on safety. They are here and not in values.yaml, whose old defaults
`helm upgrade --reuse-values` would keep.
*/}}
{{- define "replicator.safeDefaults" -}}
guard:
  replicas: true
  tenantLabel: true
  orphaning: true
  fields: true
pullSecrets:
  mutatingPolicy: auto
  refusingPolicy: auto
rbac:
  kinds:
    - apiGroups: [""]
      resources: [secrets, configmaps, serviceaccounts, limitranges, resourcequotas]
    - apiGroups: [networking.k8s.io]
      resources: [networkpolicies]
    - apiGroups: [policy]
      resources: [poddisruptionbudgets]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles, rolebindings]
  bindableClusterRoles: [view, edit, admin, {{ include "replicator.name" . }}-author, {{ include "replicator.name" . }}-sharer]
  impersonatedNames: []
{{- end -}}

{{/* Those sections with the user's values laid over them, as YAML. Read them only through this. */}}
{{- define "replicator.settings" -}}
{{- $settings := include "replicator.safeDefaults" . | fromYaml -}}
{{- range $name, $section := $settings -}}
{{- range $key, $value := get $.Values $name | default dict -}}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $section $key $value }}{{ end -}}
{{- end -}}
{{- end -}}
{{ toYaml $settings }}
{{- end -}}

{{/* Not empty in the mode in-place, which is the default. */}}
{{- define "replicator.inPlace" -}}
{{- if ne .Values.mode "beside-capsule" }}true{{ end -}}
{{- end -}}

{{/* What goes before the name of a value on the command line. Not empty in a dependency. */}}
{{- define "replicator.valuePrefix" -}}
{{- if contains "/charts/" .Template.BasePath }}{{ .Chart.Name }}.{{ end -}}
{{- end -}}
