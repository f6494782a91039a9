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

{{/* What the controller's pods and the uninstall hook's have in common. */}}
{{- define "replicator.podBasics" -}}
serviceAccountName: {{ include "replicator.account" . }}
{{- /* An account that the chart does not create may have this off. */}}
{{- if not .Values.serviceAccount.create }}
automountServiceAccountToken: true
{{- end }}
enableServiceLinks: false
securityContext: {{- include "replicator.podSecurityContext" . | nindent 2 }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "replicator.containerBasics" -}}
image: {{ include "replicator.image" . }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext: {{- include "replicator.securityContext" . | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}
