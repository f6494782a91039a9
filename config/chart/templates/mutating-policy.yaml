{{- $apiVersion := include "replicator.mutatingApiVersion" . -}}
{{- /*
The table's label picks one of two policies. Only a rule that names accounts needs the policy to run
again after webhooks, which may give the pod another account.
*/ -}}
{{- range $variant := empty $apiVersion | ternary list (list "" "-by-account") }}
{{- if $variant }}
---
{{ end -}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
{{ include "replicator.clusterMetadata" (list $ (print "-attach" $variant)) }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: {{ empty $variant | ternary "Never" "IfNeeded" }}
  {{- include "replicator.tableKind" $ | nindent 2 }}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  variables:
    {{- include "replicator.missingPullSecrets" $ | nindent 4 }}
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
{{ include "replicator.clusterMetadata" (list $ (print "-attach" $variant)) }}
spec:
  policyName: {{ include "replicator.name" $ }}-attach{{ $variant }}
  paramRef:
    selector:
      matchLabels:
        tenant-replicator.dev/rules{{ $variant }}: {{ print (include "replicator.name" $) "-attach-rules" | trunc 63 | trimSuffix "-" | quote }}
    parameterNotFoundAction: Allow
{{- end }}
