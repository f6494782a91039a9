{{- $apiVersion := include "replicator.mutatingApiVersion" . -}}
{{- if $apiVersion -}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
{{ include "replicator.clusterMetadata" (list . "-attach") }}
spec:
  failurePolicy: Ignore
  # A webhook may give the pod another account.
  reinvocationPolicy: IfNeeded
  {{- include "replicator.tableKind" . | nindent 2 }}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  variables:
    {{- include "replicator.missingPullSecrets" . | nindent 4 }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.missing) == 0 ? [] :
          (has(object.spec.imagePullSecrets) ? [] : [JSONPatch{op: 'add', path: '/spec/imagePullSecrets', value: []}]) +
          variables.missing.transformList(index, name, variables.missing.indexOf(name) == index,
          JSONPatch{op: 'add', path: '/spec/imagePullSecrets/-', value: {'name': name}})
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
{{ include "replicator.clusterMetadata" (list . "-attach") }}
spec:
  policyName: {{ include "replicator.name" . }}-attach
  {{- include "replicator.tableRef" . | nindent 2 }}
{{- end }}
