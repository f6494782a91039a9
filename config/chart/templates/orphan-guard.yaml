{{- if (include "replicator.settings" . | fromYaml).guard.orphaning -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "replicator.clusterMetadata" (list . "-orphaning") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ include "replicator.apiGroup" . }}]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [globaltenantresources, tenantresources]
  # The finalizer `orphan` is the only sign of `--cascade=orphan`, and the garbage collector
  # removes it at once. A controller that was down meanwhile would prune.
  matchConditions:
    - name: being-orphaned
      expression: >-
        has(oldObject.metadata.deletionTimestamp) && 'orphan' in oldObject.metadata.?finalizers.orValue([])
  variables:
    - name: finalizers
      expression: object.metadata.?finalizers.orValue([])
  validations:
    - expression: >-
        'orphan' in variables.finalizers ||
        !variables.finalizers.exists(name,
        name in ['controller.projectcapsule.dev/finalize', 'capsule.clastix.io/resources']) ||
        'tenant-replicator.dev/orphan' in object.metadata.?annotations.orValue({})
      message: the finalizer orphan stays until tenant-replicator has seen it, or the replicas would be pruned
      reason: Forbidden
---
{{ include "replicator.policyBinding" (list . "-orphaning") }}
{{- end }}
