# Not part of `view`, which must not read Secrets: a TenantResource can hold one inline.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-reader") }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [{{ include "replicator.apiGroup" . }}]
    resources: [tenantresources]
    verbs: [get, list, watch]
---
# Bound to nobody. Bind it in a namespace to let its users write TenantResources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-author") }}
rules:
  - apiGroups: [{{ include "replicator.apiGroup" . }}]
    resources: [tenantresources]
    verbs: [get, list, watch, create, update, patch, delete]
---
# Bound to nobody. Bind it in a tenant's namespaces to the account that its TenantResources act as.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-sharer") }}
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, create, patch, delete]
