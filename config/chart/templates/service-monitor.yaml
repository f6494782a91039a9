{{- $values := .Values.monitoring.serviceMonitor -}}
{{- if $values.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "replicator.customMetadata" (list . (include "replicator.name" .) $values) }}
spec:
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels:
      {{- include "replicator.selector" . | nindent 6 }}
  {{- $endpoint := first (.Files.Get "files/service-monitor.yaml" | fromYaml).spec.endpoints }}
  {{- with $values.interval }}{{ $_ := set $endpoint "interval" . }}{{ end }}
  endpoints: {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
