# For Kubernetes 1.28 and 1.29, which lack ValidatingAdmissionPolicy v1.
# docs/install.md says what can happen without the guards.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: ValidatingAdmissionPolicy(Binding)?|ClusterRole
      name: tenant-replicator-(replicas|tenant-label|orphaning|fields|await-attach|override)
    patch: |-
      $patch: delete
      kind: Any
      metadata:
        name: any
