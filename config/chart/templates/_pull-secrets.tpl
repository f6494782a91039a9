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

{{/*
The variables that end in `missing`: the names that the rules give a pod and that it lacks.
Each variable and each match condition adds to the cost of every pod, so there are few.
Lists are joined and split, because CEL's flatten is not in every supported version.
*/}}
{{- define "replicator.missingPullSecrets" -}}
{{- $list := "params.rules[%d].?resourceNames.orValue([])" -}}
{{- $keys := printf $list 0 -}}
{{- $lengths := printf $list 1 -}}
{{- $bounds := printf $list 2 -}}
{{- $index := printf $list 3 -}}
{{- $rules := printf $list 4 -}}
{{- $labels := "namespaceObject.metadata.labels" -}}
{{- $tenant := printf "%s[?'capsule.clastix.io/tenant'].orValue('')" $labels -}}
{{- $account := "object.spec.?serviceAccountName.orValue('default')" -}}
- name: sets
  expression: >-
    (
    ('@tenant' in {{ $keys }} ? ['@tenant=' + {{ $tenant }}] : []) +
    ('@namespace' in {{ $keys }} ? ['@namespace=' + request.namespace] : []) +
    ('@account' in {{ $keys }} ? ['@account=' + request.namespace + '/' + {{ $account }}] : []) +
    {{ $labels }}.map(key, key in {{ $keys }}, key + '=' + {{ $labels }}[key]) +
    {{ $labels }}.map(key, '?' + key in {{ $keys }}, '?' + key + '=') +
    {{ $lengths }}.map(length, int(length) <= size(request.namespace),
    '@first' + length + '=' + request.namespace.substring(0, int(length))))
    .map(fact, {{ $index }}[size({{ $bounds }}.filter(bound, bound <= fact))]
    .split(' ' + fact + ':', 2)[?1].orValue('').split(' ', 2)[0])
    .join(',').split(',').filter(set, set != '') + ['0']
- name: rules
  expression: >-
    variables.sets.map(set, {{ $rules }}[?int(set)].orValue(''))
    .join('\n').split('\n').map(line, line != '', line.split(' ')).filter(rule,
    (rule[2] == '' || rule[2].split(',').all(set, set in variables.sets)) &&
    (rule[3] == '' || !rule[3].split(',').exists(set, set in variables.sets)) &&
    (rule[4] == '' || {{ $account }}.matches(rule[4])) &&
    (rule[5] == '' || request.namespace.matches(rule[5])) &&
    (rule[6] == '' || !request.namespace.matches(rule[6])))
# The API server refuses a mirror pod that names a Secret.
- name: missing
  expression: >-
    'kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}) ? [] :
    variables.rules.map(rule, rule[1]).join(',')
    .replace('{{ "{{tenant.name}}" }}', {{ $tenant }}).replace('{{ "{{namespace}}" }}', request.namespace).split(',')
    .filter(name, name != '' && !object.spec.?imagePullSecrets.orValue([]).exists(own, own.?name.orValue('') == name))
{{- end -}}
