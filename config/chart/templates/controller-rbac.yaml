{{- $group := include "replicator.apiGroup" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "") }}
rules:
  - apiGroups: [{{ $group }}]
    resources: [globaltenantresources, tenantresources]
    verbs: [get, list, watch, patch]
  - apiGroups: [{{ $group }}]
    resources: [globaltenantresources/status, tenantresources/status]
    verbs: [patch]
  - apiGroups: [capsule.clastix.io]
    resources: [tenants, capsuleconfigurations]
    verbs: [list, watch]
  # To tell a kind that is not installed from an outage, and to notice when it comes.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - tenants.capsule.clastix.io
      - capsuleconfigurations.capsule.clastix.io
      - globaltenantresources.capsule.clastix.io
      - tenantresources.capsule.clastix.io
      {{- if not (include "replicator.inPlace" .) }}
      - globaltenantresources.{{ $group }}
      - tenantresources.{{ $group }}
      {{- end }}
    verbs: [list, watch]
  # To warn when Capsule's right over all namespaces has outlived its webhooks.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [capsule-namespace-provisioner]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- if include "replicator.inPlace" . }}
  # To notice a running Capsule, and hold still.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [42c733ea.clastix.capsule.io]
    verbs: [list, watch]
  {{- else }}
  # To leave a resource alone while Capsule has one of the same name.
  - apiGroups: [capsule.clastix.io]
    resources: [globaltenantresources, tenantresources]
    verbs: [list, watch]
  {{- end }}
  # To carry release 0.2's rules over.
  - apiGroups: [tenant-replicator.dev]
    resources: [pullsecretattachments]
    verbs: [get, list, delete]
  # The table that the pull secret policies read. The policies themselves are only watched.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ include "replicator.name" . }}-attach-rules]
    verbs: [get, list, watch, create, patch, delete]
  # No API has this group. Kubernetes lets one write into a role only what one's own roles have.
  - apiGroups: [pull-secrets.tenant-replicator.dev]
    resources: [keys, lengths, bounds, index, rules]
    verbs: [read]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    resourceNames: [{{ include "replicator.name" . }}-attach]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if not .Values.namespaces }}
  {{- include "replicator.impersonationRule" . | nindent 2 }}
  {{- end }}
  # The marker by which the replica guard knows the controller while it impersonates.
  - apiGroups: [authentication.k8s.io]
    resources: [userextras/tenant-replicator.dev/controller]
    resourceNames: ["true"]
    verbs: [impersonate]
---
{{ include "replicator.clusterRoleBinding" (list . "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "replicator.metadata" . }}
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenant-replicator.{{ $group }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "replicator.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "replicator.name" . }}
{{ include "replicator.subjects" . }}
