# What both modes share. Apply ../default or ../beside-capsule instead.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - account.yaml
  - kinds-rbac.yaml
  - flow-control.yaml
  - replica-guard.yaml
  - refusing-policy.yaml
  - service.yaml
  - disruption-budget.yaml
