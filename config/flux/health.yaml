# Add these fields to the Flux Kustomization that applies your resources, or use this file as a patch.
# Without them, Flux waits out its timeout for a failed resource, and calls a held one healthy.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: tenants
  namespace: flux-system
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: capsule.clastix.io/v1beta2
      kind: GlobalTenantResource
      failed: status.conditions.exists(c, c.type + '=' + c.status in ['Ready=False', 'PruneHeld=True'])
      current: status.conditions.exists(c, c.type + '=' + c.status in ['Ready=True', 'Cordoned=True'])
    - apiVersion: capsule.clastix.io/v1beta2
      kind: TenantResource
      failed: status.conditions.exists(c, c.type + '=' + c.status in ['Ready=False', 'PruneHeld=True'])
      current: status.conditions.exists(c, c.type + '=' + c.status in ['Ready=True', 'Cordoned=True'])
    - apiVersion: tenant-replicator.dev/v1beta2
      kind: GlobalTenantResource
      failed: status.conditions.exists(c, c.type + '=' + c.status in ['Ready=False', 'PruneHeld=True'])
      current: status.conditions.exists(c, c.type + '=' + c.status in ['Ready=True', 'Cordoned=True'])
    - apiVersion: tenant-replicator.dev/v1beta2
      kind: TenantResource
      failed: status.conditions.exists(c, c.type + '=' + c.status in ['Ready=False', 'PruneHeld=True'])
      current: status.conditions.exists(c, c.type + '=' + c.status in ['Ready=True', 'Cordoned=True'])
