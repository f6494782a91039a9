{{- $values := .Values.monitoring.dashboard | deepCopy -}}
{{- if $values.enabled -}}
{{- $_ := set $values "labels" ($values.labels | default (dict "grafana_dashboard" "1")) -}}
apiVersion: v1
kind: ConfigMap
{{ include "replicator.customMetadata" (list . (printf "%s-dashboard" (include "replicator.name" .)) $values) }}
data:
  tenant-replicator.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
