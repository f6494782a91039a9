# What both pull secret policies need. Use ../mutating-policy or ../refusing-policy instead.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # A variable and not the flag, which could not be given twice.
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tenant-replicator
        namespace: tenant-replicator
      spec:
        template:
          spec:
            containers:
              - name: controller
                env:
                  - name: TENANT_REPLICATOR_PULL_SECRET_POLICY
                    value: tenant-replicator-pull-secrets
replacements:
  # The API group of the mode that is installed.
  - source:
      kind: ClusterRole
      name: tenant-replicator-author
      fieldPath: rules.0.apiGroups.0
    targets:
      - select:
          kind: MutatingAdmissionPolicyBinding
          name: tenant-replicator-pull-secrets
        fieldPaths:
          - spec.paramRef.selector.matchLabels.[tenant-replicator.dev/api-group]
      - select:
          kind: ValidatingAdmissionPolicyBinding
          name: tenant-replicator-early-pods
        fieldPaths:
          - spec.paramRef.selector.matchLabels.[tenant-replicator.dev/api-group]
