# What an installation of Capsule has that outlives its controller. No Service answers the webhooks.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tenants.capsule.clastix.io}
spec:
  group: capsule.clastix.io
  names: {kind: Tenant, plural: tenants}
  scope: Cluster
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: capsule-system, name: gone}}
  versions:
    - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
    - {name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: capsule-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: capsule-controller-manager, namespace: capsule-system}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: capsule}}
  template:
    metadata: {labels: {app.kubernetes.io/name: capsule}}
    spec: {containers: [{name: manager, image: capsule}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: capsule-namespace-provisioner}
rules: [{apiGroups: [""], resources: [namespaces], verbs: [create, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: capsule-namespace-provisioner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capsule-namespace-provisioner}
subjects: [{kind: Group, name: projectcapsule.dev}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: capsule-dynamic-webhook}
webhooks:
  - name: namespaces.validating.projectcapsule.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: capsule-system, name: gone}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [namespaces]}]
