# Use this instead of ../mutating-policy where MutatingAdmissionPolicy is served as v1beta1 only.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../mutating-policy
patches:
  - target:
      kind: MutatingAdmissionPolicy(Binding)?
      name: tenant-replicator-attach(-by-account)?
    patch: |-
      - op: replace
        path: /apiVersion
        value: admissionregistration.k8s.io/v1beta1
  - target:
      kind: Deployment
      name: tenant-replicator
    patch: |-
      - op: replace
        path: /spec/template/metadata/annotations/tenant-replicator.dev~1mutating-policy
        value: admissionregistration.k8s.io/v1beta1
