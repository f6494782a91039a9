{{- /* The fields of a spec. A list holds the fields of its elements. A test compares this with the CRDs. */ -}}
{{- define "replicator.specFields" -}}
cordoned:
dependsOn: [{name: }]
namespaces:
  except:
  names:
  selector: &selector
    matchExpressions: [{key: , operator: , values: }]
    matchLabels:
pruneLimit:
pruningOnDelete:
resources:
  - additionalMetadata: {annotations: , labels: }
    attachPullSecrets: {serviceAccounts: }
    context:
      resources:
        - {apiVersion: , cluster: , index: , kind: , name: , namespace: , optional: , selector: *selector}
    generators: [{missingKey: , template: }]
    namespaceSelector: *selector
    namespacedItems:
      - apiVersion:
        cluster:
        keys: [{from: , to: }]
        kind:
        name:
        namespace:
        optional:
        selector: *selector
        targetName:
    policy: {condition: , creation: , deletion: , force: , protect: }
    rawItems:
resyncPeriod:
rollout:
  stages: [{namespaceSelector: *selector, share: , tenantSelector: *selector, wait: }]
  verifyImages:
scope:
serviceAccount: {name: , namespace: }
settings: {adopt: , force: , takeOver: }
tenantSelector: *selector
{{- end -}}

{{- /* Takes a CEL value, its path and its fields. Gives CEL for the paths of its other fields, as one string. */ -}}
{{- define "replicator.unknownFields" -}}
{{- $value := first . -}}
{{- $path := index . 1 -}}
{{- $fields := last . -}}
{{- if kindIs "slice" $fields -}}
{{ $value }}.map(item,
  {{- include "replicator.unknownFields" (list "item" (print $path "[]") (first $fields)) | nindent 2 }}).join()
{{- else -}}
{{ $value }}.map(key, !(key in {{ keys $fields | sortAlpha | toJson }}), ' {{ $path }}.' + string(key)).join()
{{- range $name, $inner := $fields }}
{{- if $inner }} +
(!has({{ $value }}.{{ $name }}) || {{ $value }}.{{ $name }} == null ? '' :
  {{- include "replicator.unknownFields" (list (print $value "." $name) (print $path "." $name) $inner) | nindent 2 }})
{{- end }}
{{- end }}
{{- end -}}
{{- end -}}

{{- /* The controller refuses such a spec too, so a cluster without admission policies installs without this one. */ -}}
{{- if and (include "replicator.servesPolicies" .) (include "replicator.settings" . | fromYaml).guard.fields -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "replicator.clusterMetadata" (list . "-fields") }}
spec:
  # A spec that is too large to check is left to the controller.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ include "replicator.apiGroup" . }}]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [globaltenantresources, tenantresources]
  matchConditions:
    # Our CRDs keep unknown fields, and default takeOver. Capsule's do neither, and may be newer.
    - name: under-our-crd
      expression: has(object.spec.settings.takeOver)
    # A resource that has an unknown field must still lose its finalizer.
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: spec
      expression: dyn(object.spec)
    - name: unknown
      expression: |-
        {{- include "replicator.unknownFields" (list "variables.spec" "spec" (include "replicator.specFields" . | fromYaml)) | nindent 8 }}
    - name: globalOnly
      expression: >-
        object.kind != 'TenantResource' ? '' :
        ['namespaces', 'rollout', 'scope', 'tenantSelector'].map(key, key in variables.spec, ' spec.' + key).join() +
        (has(variables.spec.serviceAccount) && 'namespace' in variables.spec.serviceAccount ? ' spec.serviceAccount.namespace' : '') +
        (variables.spec.resources.exists(block, has(block.namespacedItems) && block.namespacedItems.exists(item, has(item.cluster)))
        ? ' spec.resources[].namespacedItems[].cluster' : '') +
        (variables.spec.resources.exists(block, has(block.context) && has(block.context.resources) && block.context.resources.exists(item, has(item.cluster)))
        ? ' spec.resources[].context.resources[].cluster' : '')
  validations:
    - expression: variables.unknown == ''
      message: the spec has an unknown field
      messageExpression: "'unknown field:' + variables.unknown"
    - expression: variables.globalOnly == ''
      messageExpression: "'unknown field:' + variables.globalOnly + ', which only a GlobalTenantResource has'"
---
{{ include "replicator.policyBinding" (list . "-fields") }}
{{- end }}
