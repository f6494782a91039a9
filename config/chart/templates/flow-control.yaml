{{- define "replicator.flowSubjects" -}}
subjects:
  - kind: ServiceAccount
    serviceAccount:
      name: {{ include "replicator.account" . }}
      namespace: {{ .Release.Namespace | quote }}
{{- end -}}
{{- if .Values.flowControl.enabled -}}
{{- $version := semverCompare ">=1.29.0-0" .Capabilities.KubeVersion.Version | ternary "v1" "v1beta3" -}}
# A level of its own, so that a fan-out and other workloads cannot starve each other.
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: PriorityLevelConfiguration
{{ include "replicator.clusterMetadata" (list . "") }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.flowControl.shares }}
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing:
        queues: 1
        handSize: 1
        queueLengthLimit: 500
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
{{ include "replicator.clusterMetadata" (list . "") }}
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: {{ include "replicator.name" . }}
  rules:
    - {{ include "replicator.flowSubjects" . | indent 6 | trim }}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
---
# Renewing the Lease must not queue behind a fan-out.
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
{{ include "replicator.clusterMetadata" (list . "-leader-election") }}
spec:
  matchingPrecedence: 200
  priorityLevelConfiguration:
    name: leader-election
  rules:
    - {{ include "replicator.flowSubjects" . | indent 6 | trim }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ .Release.Namespace | quote }}]
{{- end }}
