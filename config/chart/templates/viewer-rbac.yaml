# Bound to nobody. It is for on call and CI, and reads no Secret. It reads no TenantResource either,
# since tenants write Secrets into those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-viewer") }}
rules:
  - apiGroups: {{ list "capsule.clastix.io" (include "replicator.apiGroup" .) | uniq | toJson }}
    resources: [globaltenantresources, tenants, capsuleconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, events, pods]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies]
    verbs: [get, list]
  {{- range (include "replicator.settings" . | fromYaml).rbac.kinds }}
  {{- $groups := .apiGroups }}
  {{- with without .resources "*" "secrets" "tenantresources" }}
  - apiGroups: {{ toJson $groups }}
    resources: {{ toJson . }}
    verbs: [get, list]
  {{- end }}
  {{- end }}
