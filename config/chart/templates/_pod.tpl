{{- define "replicator.image" -}}
{{- $tag := .Values.image.tag -}}
{{- /* A long number would print with an exponent. */ -}}
{{- if not (kindIs "string" $tag) }}{{ $tag = kindIs "invalid" $tag | ternary "" (toJson $tag) }}{{ end -}}
{{ .Values.image.repository }}:{{ $tag | default .Chart.AppVersion }}
{{- with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* The defaults are here and not in values.yaml, so that --reuse-values cannot lose them. */}}
{{- define "replicator.podSecurityContext" -}}
{{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- range $key, $value := .Values.podSecurityContext }}{{ $_ := set $context $key $value }}{{ end -}}
{{ toYaml $context }}
{{- end -}}

{{- define "replicator.securityContext" -}}
{{- $context := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- range $key, $value := .Values.securityContext }}{{ $_ := set $context $key $value }}{{ end -}}
{{ toYaml $context }}
{{- end -}}
