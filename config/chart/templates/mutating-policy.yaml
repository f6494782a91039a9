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
  matchConditions:
    {{- include "replicator.notMirrorPod" . | nindent 4 }}
  variables:
    {{- include "replicator.missingPullSecrets" . | nindent 4 }}
    - name: added
      expression: >-
        variables.missing.transformList(index, name, variables.missing.indexOf(name) == index, {'name': name})
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.missing) == 0 ? [] :
          size(variables.present) == 0 ? [JSONPatch{op: 'add', path: '/spec/imagePullSecrets', value: variables.added}] :
          variables.added.map(entry, JSONPatch{op: 'add', path: '/spec/imagePullSecrets/-', value: entry})
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
{{ include "replicator.clusterMetadata" (list . "-attach") }}
spec:
  policyName: {{ include "replicator.name" . }}-attach
  {{- include "replicator.tableRef" . | nindent 2 }}
{{- end }}
