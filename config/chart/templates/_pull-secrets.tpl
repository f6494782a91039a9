{{/* The apiVersion of the mutating policy, or nothing if it is left out. */}}
{{- define "replicator.mutatingApiVersion" -}}
{{- $wanted := toString (include "replicator.settings" . | fromYaml).pullSecrets.mutatingPolicy -}}
{{- $version := get (dict "true" "v1" "v1" "v1" "v1beta1" "v1beta1") $wanted -}}
{{- if has $wanted (list "auto" "true") -}}
{{- range list "v1beta1" "v1" -}}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) -}}
{{- $version = . -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- with $version }}admissionregistration.k8s.io/{{ . }}{{ end -}}
{{- end -}}

{{/* Not empty if a policy that reads PullSecretAttachments is installed. */}}
{{- define "replicator.needsAttachments" -}}
{{- if or (include "replicator.mutatingApiVersion" .) (include "replicator.settings" . | fromYaml).pullSecrets.refusingPolicy }}true{{ end -}}
{{- end -}}

{{- define "replicator.attachmentKind" -}}
paramKind:
  apiVersion: tenant-replicator.dev/v1beta2
  kind: PullSecretAttachment
{{- end -}}

{{/* A policy runs once for each attachment of this installation, and not at all without one. */}}
{{- define "replicator.attachmentRef" -}}
paramRef:
  selector:
    matchLabels:
      tenant-replicator.dev/api-group: {{ include "replicator.apiGroup" . }}
  parameterNotFoundAction: Allow
{{- end -}}

{{/* The API server refuses a mirror pod that names a Secret. */}}
{{- define "replicator.notMirrorPod" -}}
- name: not-a-mirror-pod
  expression: >-
    !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))
{{- end -}}

{{/*
The variables that end in `missing`: the names that the rules give a pod and that it lacks.
They cannot be match conditions, where namespaceObject is null.
*/}}
{{- define "replicator.missingPullSecrets" -}}
- name: labels
  expression: namespaceObject.metadata.?labels.orValue({})
- name: tenant
  expression: variables.labels[?'capsule.clastix.io/tenant'].orValue('')
- name: account
  expression: object.spec.?serviceAccountName.orValue('default')
# The lists come last, since they are searched from end to end.
- name: rules
  expression: >-
    params.spec.?rules.orValue([]).filter(rule,
    (!has(rule.accountsMatching) || variables.account.matches(rule.accountsMatching)) &&
    (!has(rule.namespacesMatching) || request.namespace.matches(rule.namespacesMatching)) &&
    (!has(rule.exceptNamespacesMatching) || !request.namespace.matches(rule.exceptNamespacesMatching)) &&
    (!has(rule.labels) || rule.labels.all(term,
    (term.operator in ['In', 'Exists']) == (term.key in variables.labels &&
    (term.operator in ['Exists', 'DoesNotExist'] || variables.labels[term.key] in term.values)))) &&
    (!has(rule.tenants) || variables.tenant in rule.tenants) &&
    (!has(rule.namespaces) || request.namespace in rule.namespaces) &&
    (!has(rule.exceptNamespaces) || !(request.namespace in rule.exceptNamespaces)))
- name: present
  expression: object.spec.?imagePullSecrets.orValue([]).map(entry, entry.?name.orValue(''))
# Joined and split, because CEL's flatten is not in every supported version.
- name: missing
  expression: >-
    variables.rules.map(rule, rule.secrets.join(',')).join(',')
    .replace('{{ "{{tenant.name}}" }}', variables.tenant).replace('{{ "{{namespace}}" }}', request.namespace)
    .split(',').filter(name, name != '' && !(name in variables.present))
{{- end -}}
