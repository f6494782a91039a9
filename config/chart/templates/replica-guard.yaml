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
    - name: marked
      expression: >-
        [object, oldObject].exists(o, o != null &&
        o.?metadata.?annotations.orValue({}).exists(key, key.startsWith('claim.tenant-replicator.dev/')))
  variables:
    - name: old
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: new
      expression: "object == null ? {} : object.metadata.?annotations.orValue({})"
    - name: kind
      expression: "request.kind.kind + (request.kind.group == '' ? '' : '.' + request.kind.group)"
    - name: place
      expression: >-
        [(object == null ? oldObject : object).metadata].map(m,
        m.?namespace.orValue('') + '/' + m.?name.orValue(''))[0]
    # This and the next two are pairs: of the old object, and of the new.
    - name: managers
      expression: >-
        [oldObject, object].map(o, o == null ? [] : o.metadata.?managedFields.orValue([])
        .filter(entry, entry.operation == 'Apply' && entry.?manager.orValue('').endsWith('/'))
        .map(entry, entry.manager))
    # A claim from before 0.3.0 names no kind. It holds on an object that a resource has applied to
    # or, for the sake of restores, that records a source of its own kind.
    - name: needsNoKind
      expression: >-
        [0, 1].map(side, size(variables.managers[side]) > 0 ||
        [[variables.old, variables.new][side]].exists(marks, marks.exists(key,
        key.startsWith('item.tenant-replicator.dev/') && marks[key].contains(' ' + request.kind.kind + ' '))))
    # A claim ends with the object that it is for. One that was copied to another object, as an
    # ExternalSecret's annotations are to its Secret, means nothing.
    - name: claims
      expression: >-
        [0, 1].map(side, [[variables.old, variables.new][side]].map(marks,
        marks.filter(key, key.startsWith('claim.tenant-replicator.dev/') &&
        [marks[key].split(' ', 3)[?2].orValue('')].exists(subject,
        subject == variables.kind + ' ' + variables.place ||
        subject == variables.place && variables.needsNoKind[side])))[0])
    # A block with `protect: false` leaves a mark that has its claim's token.
    - name: creators
      expression: >-
        variables.claims[0].filter(key, variables.old[key].startsWith('created ') &&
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
    - name: marksKept
      expression: >-
        ['projectcapsule.dev/created-by', 'projectcapsule.dev/managed-by'].all(key,
        !oldObject.metadata.?labels[?key].hasValue() ||
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]) &&
        variables.old.all(key, (key in variables.new && variables.new[key] == variables.old[key]) ||
        !(key.startsWith('claim.tenant-replicator.dev/') || key.startsWith('item.tenant-replicator.dev/')))
    - name: labelsKept
      expression: >-
        oldObject.metadata.?labels.orValue({}).all(key,
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key] ||
        !variables.applied.exists(entry, entry.fieldsV1['f:metadata'][?'f:labels'][?('f:' + key)].hasValue()))
    - name: annotationsKept
      expression: >-
        variables.old.all(key, (key in variables.new && variables.new[key] == variables.old[key]) ||
        !variables.applied.exists(entry, ('f:' + key) in entry.fieldsV1['f:metadata']['f:annotations']))
    # Erasing the records would free our labels, and a new owner could have the replica collected.
    - name: ownershipKept
      expression: >-
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.applied.all(was, object.metadata.?managedFields.orValue([]).exists(entry,
        entry.operation == 'Apply' && entry.manager == was.manager && entry.fieldsV1 == was.fieldsV1))
    # Checked cluster-wide, so that no role within a namespace can grant it.
    - name: mayOverride
      expression: authorizer.group('tenant-replicator.dev').resource('replicas').check('override').allowed()
    # Kubernetes' controllers act as accounts of kube-system. Unlike an operator that is installed
    # there, they have tokens that are bound to no pod.
    - name: isKubernetes
      expression: >-
        request.userInfo.username in ['system:apiserver', 'system:kube-controller-manager', 'system:kube-scheduler'] ||
        request.userInfo.username.startsWith('system:node:') ||
        request.userInfo.username.startsWith('system:serviceaccount:kube-system:') &&
        !('authentication.kubernetes.io/pod-name' in request.userInfo.?extra.orValue({}))
    # Whoever may update every object of the kind, in every namespace, is no tenant. Capsule lets
    # each tenant owner patch every Namespace, so that right does not count.
    - name: isPlatform
      expression: >-
        (variables.kind == 'Namespace' ? ['update'] : ['update', 'patch']).exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
        .subresource(request.?subResource.orValue('')).check(verb).allowed())
  validations:
    # A delete that has begun, as a Pod's does, may be finished by anyone.
    - expression: >-
        variables.isKubernetes || size(variables.creators) == 0 ||
        (object == null ? has(oldObject.metadata.deletionTimestamp) : variables.marksKept &&
        (variables.contentKept && variables.labelsKept && variables.annotationsKept &&
        variables.ownershipKept || variables.isPlatform)) ||
        variables.mayOverride
      messageExpression: >-
        'this is a replica of ' + variables.creator + ': change that resource or its source instead'
      reason: Forbidden
    # No claim may be added, nor a sign by which one without a kind would begin to hold.
    # Kubernetes and operators are no exception, since they write what a tenant's templates say.
    - expression: >-
        object == null || size(variables.claims[1]) == 0 ||
        (variables.claims[1].all(key, !variables.new[key].split(' ')[2].contains('/')) ||
        variables.needsNoKind[0] && variables.managers[0] == variables.managers[1]) &&
        variables.new.all(key, (key in variables.old && variables.old[key] == variables.new[key]) ||
        !(key in variables.claims[1] || key.startsWith('item.tenant-replicator.dev/'))) ||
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
