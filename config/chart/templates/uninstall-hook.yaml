{{- /*
A parent chart may hold resources too. Helm deletes the controller before them, so nothing would
clear their finalizers. This hook deletes them first, and keeps their replicas.
*/ -}}
{{- define "replicator.hookMetadata" -}}
metadata:
  name: {{ include "replicator.name" . | trunc 53 | trimSuffix "-" }}-uninstall
  labels:
    {{- include "replicator.labels" (list . dict) | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
{{- if include "replicator.valuePrefix" . -}}
{{- $metadata := include "replicator.hookMetadata" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ $metadata }}
    helm.sh/hook-weight: "-2"
rules:
  - apiGroups: [{{ include "replicator.apiGroup" . }}]
    resources: [globaltenantresources, tenantresources]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ $metadata }}
    helm.sh/hook-weight: "-1"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ (fromYaml $metadata).metadata.name }}
{{ include "replicator.subjects" . }}
---
apiVersion: batch/v1
kind: Job
{{ $metadata }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  # A pod that cannot start fails the uninstall well before Helm's timeout.
  activeDeadlineSeconds: 120
  backoffLimit: 2
  template:
    metadata:
      # Without the controller's own labels, which its Service and disruption budget select.
      labels: {{ omit (include "replicator.labels" (list . .Values.podLabels) | fromYaml) "app.kubernetes.io/name" | toJson }}
    spec:
      restartPolicy: Never
      {{- include "replicator.podBasics" . | nindent 6 }}
      containers:
        - name: abandon
          {{- include "replicator.containerBasics" . | nindent 10 }}
          args:
            - abandon
            - --api-group={{ include "replicator.apiGroup" . }}
            - --release={{ .Release.Name }}
            - --release-namespace={{ .Release.Namespace }}
{{- end }}
