{{- $values := .Values.monitoring.rules -}}
{{- if $values.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "replicator.customMetadata" (list . (include "replicator.name" .) $values) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
