apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-kinds") }}
rules:
  {{- range (include "replicator.settings" . | fromYaml).rbac.kinds }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- with (include "replicator.settings" . | fromYaml).rbac.bindableClusterRoles }}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: {{ toJson . }}
    verbs: [bind]
  {{- end }}
---
{{ include "replicator.clusterRoleBinding" (list . "-kinds") }}
---
# Kubernetes fills in the rules from every ClusterRole with the label below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "replicator.clusterMetadata" (list . "-aggregated") }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        tenant-replicator.dev/aggregate-to-controller: "true"
---
{{ include "replicator.clusterRoleBinding" (list . "-aggregated") }}
