# Attaches a pull secret without attachPullSecrets, by adopting the default account.
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata:
  name: copy-pull-secret
spec:
  tenantSelector:
    matchLabels: {tier: adopting}
  resources:
    - namespacedItems:
        - {apiVersion: v1, kind: Secret, namespace: platform, name: regcred, optional: false}
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata:
  name: attach-pull-secret
spec:
  dependsOn:
    - name: copy-pull-secret
  settings:
    adopt: true
  tenantSelector:
    matchLabels: {tier: adopting}
  resources:
    - rawItems:
        - apiVersion: v1
          kind: ServiceAccount
          metadata:
            name: default
          imagePullSecrets:
            - name: regcred
