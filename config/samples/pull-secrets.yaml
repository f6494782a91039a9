# One registry credential, copied into every namespace of the tenants on the paid plan:
# solar-prod, solar-staging and wind-prod get it, and trial-sandbox does not.
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: solar
  labels: {plan: paid}
spec:
  owners: [{kind: Group, name: solar-admins}]
---
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: wind
  labels: {plan: paid}
spec:
  owners: [{kind: Group, name: wind-admins}]
---
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: trial
  labels: {plan: free}
spec:
  owners: [{kind: Group, name: trial-admins}]
---
apiVersion: v1
kind: Namespace
metadata:
  name: solar-prod
  labels: {capsule.clastix.io/tenant: solar}
---
apiVersion: v1
kind: Namespace
metadata:
  name: solar-staging
  labels: {capsule.clastix.io/tenant: solar}
---
apiVersion: v1
kind: Namespace
metadata:
  name: wind-prod
  labels: {capsule.clastix.io/tenant: wind}
---
apiVersion: v1
kind: Namespace
metadata:
  name: trial-sandbox
  labels: {capsule.clastix.io/tenant: trial}
---
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Secret
type: kubernetes.io/dockerconfigjson
metadata:
  name: regcred
  namespace: platform
  labels: {replicate: paid}
stringData:
  .dockerconfigjson: '{"auths":{"registry.example.com":{"username":"puller","password":"first"}}}'
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata:
  name: pull-secrets
spec:
  pruneLimit: 20%
  tenantSelector:
    matchLabels: {plan: paid}
  resources:
    - namespacedItems:
        - apiVersion: v1
          kind: Secret
          namespace: platform
          selector:
            matchLabels: {replicate: paid}
