# Refuses a pod whose account has no pull secret yet, so that its controller tries again.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - refusing-policy.yaml
components:
  - ../attachments
