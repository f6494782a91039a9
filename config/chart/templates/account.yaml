apiVersion: v1
kind: ServiceAccount
{{ include "replicator.metadata" . }}
