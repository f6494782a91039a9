{{- if (include "replicator.settings" . | fromYaml).guard.replicas -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "replicator.clusterMetadata" (list . "-replicas") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Subresources too, since a write to the status of a built-in kind can change its metadata.
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*/*"]
    # The busiest writes of a cluster, none of them to a kind worth replicating.
    excludeResourceRules:
      - apiGroups: ["", events.k8s.io, coordination.k8s.io, discovery.k8s.io]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [events, leases, endpointslices, nodes, nodes/status, pods/status]
  matchConditions:
    # A tenant owner can act as any account in their namespace, so an impersonated
    # account's name proves nothing. Only the controller may set the extra.
    - name: not-the-controller
      expression: >-
        request.userInfo.username !=
        'system:serviceaccount:{{ .Release.Namespace }}:{{ include "replicator.account" . }}' &&
        !('tenant-replicator.dev/controller' in request.userInfo.?extra.orValue({}))
    - name: not-kubernetes-itself
      expression: >-
        !(request.userInfo.username in [
        'system:kube-controller-manager',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:clusterrole-aggregation-controller',
        'system:serviceaccount:kube-system:persistent-volume-binder'])
    - name: marked
      expression: >-
        [object, oldObject].exists(o, o != null &&
        o.?metadata.?annotations.orValue({}).exists(key, key.startsWith('claim.tenant-replicator.dev/')))
  variables:
    - name: old
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: new
      expression: "object == null ? {} : object.metadata.?annotations.orValue({})"
    # A claim ends with the object that it is on. One that was copied to another object, as a
    # Deployment's annotations are to its ReplicaSets, means nothing.
    - name: ending
      expression: >-
        [(object == null ? oldObject : object).metadata].map(m,
        ' ' + m.?namespace.orValue('') + '/' + m.?name.orValue(''))[0]
    - name: claims
      expression: >-
        variables.new.filter(key, key.startsWith('claim.tenant-replicator.dev/') &&
        variables.new[key].endsWith(variables.ending))
    # A block with `protect: false` leaves a mark that has its claim's token.
    - name: creators
      expression: >-
        variables.old.filter(key, key.startsWith('claim.tenant-replicator.dev/') &&
        variables.old[key].startsWith('created ') &&
        variables.old[key].endsWith(variables.ending) &&
        !(('item.' + key.substring(6) + '-unprotected') in variables.old))
    - name: creator
      expression: >-
        variables.creators.map(key, variables.old[key].split(' ')[1])
        .map(resource, resource.substring(resource.indexOf('/') + 1)).join(' and ')
    # The records of the controller's applies, which tell its labels and annotations from others.
    - name: applied
      expression: >-
        oldObject.metadata.?managedFields.orValue([]).filter(entry, entry.operation == 'Apply' &&
        entry.?fieldsV1[?'f:metadata'][?'f:annotations'].orValue({})
        .exists(key, key.startsWith('f:claim.tenant-replicator.dev/')))
    - name: contentKept
      expression: >-
        [object, oldObject].all(o, o.all(key, key in ['metadata', 'status'] ||
        (key in object && key in oldObject && object[key] == oldObject[key])))
    - name: labelsKept
      expression: >-
        oldObject.metadata.?labels.orValue({}).all(key,
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key] ||
        !(key in ['projectcapsule.dev/created-by', 'projectcapsule.dev/managed-by'] ||
        variables.applied.exists(entry, entry.fieldsV1['f:metadata'][?'f:labels'][?('f:' + key)].hasValue())))
    - name: annotationsKept
      expression: >-
        variables.old.all(key, (key in variables.new && variables.new[key] == variables.old[key]) ||
        !(key.startsWith('claim.tenant-replicator.dev/') || key.startsWith('item.tenant-replicator.dev/') ||
        variables.applied.exists(entry, ('f:' + key) in entry.fieldsV1['f:metadata']['f:annotations'])))
    # Erasing the records would free our labels, and a new owner could have the replica collected.
    - name: ownershipKept
      expression: >-
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.applied.all(was, object.metadata.?managedFields.orValue([]).exists(entry,
        entry.operation == 'Apply' && entry.manager == was.manager && entry.fieldsV1 == was.fieldsV1))
    # Checked cluster-wide, so that no role within a namespace can grant it.
    - name: mayOverride
      expression: authorizer.group('tenant-replicator.dev').resource('replicas').check('override').allowed()
    # OpenShift's controllers that edit other people's objects. Elsewhere a tenant could own a
    # namespace of this name, so the account must also hold its right in the whole cluster.
    - name: isOpenShift
      expression: >-
        object != null &&
        ['serviceaccount-pull-secrets-controller', 'image-trigger-controller', 'origin-namespace-controller']
        .exists(name, request.userInfo.username == 'system:serviceaccount:openshift-infra:' + name) &&
        ['update', 'patch'].exists(verb, authorizer.group(request.resource.group).resource(request.resource.resource)
        .subresource(request.?subResource.orValue('')).check(verb).allowed())
  validations:
    - expression: >-
        size(variables.creators) == 0 ||
        (object != null && variables.contentKept && variables.labelsKept &&
        variables.annotationsKept && variables.ownershipKept) ||
        variables.isOpenShift || variables.mayOverride
      messageExpression: >-
        'this is a replica of ' + variables.creator + ': change that resource or its source instead'
      reason: Forbidden
    - expression: >-
        size(variables.claims) == 0 ||
        variables.new.all(key, !(key in variables.claims || key.startsWith('item.tenant-replicator.dev/')) ||
        (key in variables.old && variables.old[key] == variables.new[key])) ||
        variables.mayOverride
      message: only tenant-replicator may set claim.tenant-replicator.dev and item.tenant-replicator.dev annotations
      reason: Forbidden
---
{{ include "replicator.policyBinding" (list . "-replicas") }}
---
# Bound to nobody. A ClusterRoleBinding to it lets its subjects through the policy above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-override") }}
rules:
  - apiGroups: [tenant-replicator.dev]
    resources: [replicas]
    verbs: [override]
{{- end }}
