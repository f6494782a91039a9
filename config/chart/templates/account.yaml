{{- if dig "create" true (.Values.serviceAccount | default dict) -}}
apiVersion: v1
kind: ServiceAccount
{{ include "replicator.customMetadata" (list . (include "replicator.account" .) .Values.serviceAccount) }}
{{- end }}
