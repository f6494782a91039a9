# In place of Capsule's replication. It holds no CRD, so it can never replace or delete one:
# see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - controller-rbac.yaml
  - tenant-rbac.yaml
  - viewer-rbac.yaml
  - tenant-label-guard.yaml
  - orphan-guard.yaml
  - field-guard.yaml
  - deployment.yaml
