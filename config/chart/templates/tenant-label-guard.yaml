{{- if and (include "replicator.settings" . | fromYaml).guard.tenantLabel (include "replicator.inPlace" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "replicator.clusterMetadata" (list . "-tenant-label") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Both subresources can change labels.
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces, namespaces/status, namespaces/finalize]
  variables:
    - name: old
      expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'capsule.clastix.io/tenant'].orValue('')"
    - name: new
      expression: "object.metadata.?labels[?'capsule.clastix.io/tenant'].orValue('')"
  # Leaving a Tenant takes the right too, since it sheds that Tenant's quotas and policies.
  validations:
    {{- range $label := list "variables.new" "variables.old" }}
    - expression: >-
        variables.old == variables.new || {{ $label }} == '' || ['use', 'update'].exists(verb,
        authorizer.group('capsule.clastix.io').resource('tenants').name({{ $label }}).check(verb).allowed())
      messageExpression: >-
        'changing the label capsule.clastix.io/tenant needs the verb use or update on Tenant ' + {{ $label }}
      reason: Forbidden
    {{- end }}
---
{{ include "replicator.policyBinding" (list . "-tenant-label") }}
{{- end }}
