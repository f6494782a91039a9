{{- if include "replicator.refusesEarlyPods" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "replicator.clusterMetadata" (list . "-await-attach") }}
spec:
  # With Fail, a damaged table would stop every pod of the cluster.
  failurePolicy: Ignore
  {{- include "replicator.tableKind" . | nindent 2 }}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  variables:
    {{- include "replicator.missingPullSecrets" . | nindent 4 }}
  validations:
    # The controller's pods must not wait for the controller. And a pod that names pull secrets never
    # gets its account's, so trying again would not help it. managedFields tells such a pod: it is
    # written before admission copies the account's list.
    - expression: >-
        size(variables.missing) == 0 || request.namespace == '{{ .Release.Namespace }}' ||
        has(object.spec.imagePullSecrets) && !(has(dyn(object.metadata).managedFields) &&
        dyn(object.metadata).managedFields.all(entry,
        size(entry.?fieldsV1[?'f:spec'][?'f:imagePullSecrets'].orValue({})) == 0))
      messageExpression: >-
        'the ServiceAccount ' + object.spec.?serviceAccountName.orValue('default') + ' does not name the pull secret ' +
        variables.missing[0] + ' yet, and a pod admitted now would never get it. A Deployment, Job or other controller tries again by' +
        ' itself; create a bare pod again in a moment. If this goes on, tenant-replicator is down, or' +
        ' GlobalTenantResource/' + variables.rules.map(rule, rule[0]).join(' or ') + ' is cordoned'
      reason: Forbidden
---
{{ include "replicator.policyBinding" (list . "-await-attach") }}
  # While no resource attaches, there is no table and the policy does not run.
  paramRef:
    name: {{ include "replicator.name" . }}-attach-rules
    parameterNotFoundAction: Allow
{{- end }}
