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

{{/* Not empty if the refusing policy is installed. By default it stands in for the mutating one. */}}
{{- define "replicator.refusesEarlyPods" -}}
{{- $wanted := toString (include "replicator.settings" . | fromYaml).pullSecrets.refusingPolicy -}}
{{- $needed := and (include "replicator.servesPolicies" .) (not (include "replicator.mutatingApiVersion" .)) -}}
{{- if or (eq $wanted "true") (and (eq $wanted "auto") $needed) }}true{{ end -}}
{{- end -}}

{{/* src/core/attach/table.rs says why the rules are kept in a ClusterRole, and how. */}}
{{- define "replicator.tableKind" -}}
paramKind:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
{{- end -}}

{{/* While no resource attaches, there is no table and the policy does not run. */}}
{{- define "replicator.tableRef" -}}
paramRef:
  name: {{ include "replicator.name" . }}-attach-rules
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
{{- range $at, $list := list "keys" "lengths" "bounds" "index" "filed" -}}
- name: {{ $list }}
  expression: dyn(params.rules[{{ $at }}].?resourceNames.orValue([]))
{{ end -}}
- name: labels
  expression: namespaceObject.metadata.?labels.orValue({})
- name: tenant
  expression: variables.labels[?'capsule.clastix.io/tenant'].orValue('')
- name: account
  expression: object.spec.?serviceAccountName.orValue('default')
- name: facts
  expression: >-
    ('@tenant' in variables.keys ? ['@tenant=' + variables.tenant] : []) +
    ('@namespace' in variables.keys ? ['@namespace=' + request.namespace] : []) +
    ('@account' in variables.keys ? ['@account=' + request.namespace + '/' + variables.account] : []) +
    variables.labels.map(key, key in variables.keys, key + '=' + variables.labels[key]) +
    variables.labels.map(key, '?' + key in variables.keys, '?' + key + '=') +
    variables.lengths.map(length, int(length) <= size(request.namespace),
    '@first' + length + '=' + request.namespace.substring(0, int(length)))
# Lists are joined and split, because CEL's flatten is not in every supported version.
- name: sets
  expression: >-
    (['0'] + variables.facts
    .map(fact, variables.index[size(variables.bounds.filter(bound, bound <= fact))].split(' ' + fact + ':', 2))
    .map(halves, size(halves) == 2, halves[1].split(' ', 2)[0])).join(',').split(',')
- name: rules
  expression: >-
    variables.sets.map(set, int(set) < size(variables.filed), variables.filed[int(set)])
    .join('\n').split('\n').map(line, line != '', line.split(' ')).filter(rule,
    (rule[2] == '' || rule[2].split(',').all(set, set in variables.sets)) &&
    (rule[3] == '' || !rule[3].split(',').exists(set, set in variables.sets)) &&
    (rule[4] == '' || variables.account.matches(rule[4])) &&
    (rule[5] == '' || request.namespace.matches(rule[5])) &&
    (rule[6] == '' || !request.namespace.matches(rule[6])))
- name: present
  expression: object.spec.?imagePullSecrets.orValue([]).map(entry, entry.?name.orValue(''))
- name: missing
  expression: >-
    variables.rules.map(rule, rule[1]).join(',')
    .replace('{{ "{{tenant.name}}" }}', variables.tenant).replace('{{ "{{namespace}}" }}', request.namespace)
    .split(',').filter(name, name != '' && !(name in variables.present))
{{- end -}}
