{{- $values := .Values.monitoring.rules -}}
{{- if $values.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "replicator.customMetadata" (list . (include "replicator.name" .) $values) }}
{{- $runbook := $values.runbookUrl | default "docs/runbook.md" }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "docs/runbook.md" $runbook | nindent 2 }}
{{- end }}
