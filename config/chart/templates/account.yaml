{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "replicator.customMetadata" (list . (include "replicator.account" .) .Values.serviceAccount) }}
{{- end }}
