{{- $apiVersion := include "replicator.mutatingApiVersion" . -}}
{{- if $apiVersion -}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
{{ include "replicator.clusterMetadata" (list . "-pull-secrets") }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  {{- include "replicator.attachmentKind" . | nindent 2 }}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
      - apiGroups: [tenant-replicator.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [pullsecretattachments]
  matchConditions:
    {{- include "replicator.notMirrorPod" . | nindent 4 }}
    # The controller learns which rules are in force from a dry run on their attachment.
    - name: pod-or-probe
      expression: >-
        request.resource.resource == 'pods' ? size(params.spec.?rules.orValue([])) > 0 :
        request.?dryRun.orValue(false) && object.metadata.name == params.metadata.name
  variables:
    {{- include "replicator.missingPullSecrets" . | nindent 4 }}
    - name: added
      expression: >-
        variables.missing.transformList(index, name, variables.missing.indexOf(name) == index, {'name': name})
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.resource.resource != 'pods' ?
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/tenant-replicator.dev~1revision-in-force',
          value: params.spec.?revision.orValue('')}] :
          size(variables.added) == 0 ? [] :
          size(variables.present) == 0 ? [JSONPatch{op: 'add', path: '/spec/imagePullSecrets', value: variables.added}] :
          variables.added.map(entry, JSONPatch{op: 'add', path: '/spec/imagePullSecrets/-', value: entry})
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
{{ include "replicator.clusterMetadata" (list . "-pull-secrets") }}
spec:
  policyName: {{ include "replicator.name" . }}-pull-secrets
  {{- include "replicator.attachmentRef" . | nindent 2 }}
{{- end }}
