# Gives pods their pull secrets at admission, where MutatingAdmissionPolicy is served as v1.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - mutating-policy.yaml
patches:
  # It has nothing left to refuse.
  - target:
      kind: ValidatingAdmissionPolicy(Binding)?
      name: tenant-replicator-await-attach
    patch: |-
      $patch: delete
      kind: Any
      metadata:
        name: any
  # The controller looks this API up once, so its pods must roll when it comes or changes.
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tenant-replicator
        namespace: tenant-replicator
      spec:
        template:
          metadata:
            annotations:
              tenant-replicator.dev/mutating-policy: admissionregistration.k8s.io/v1
