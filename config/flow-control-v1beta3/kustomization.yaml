# For Kubernetes 1.28, which lacks flow control v1.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      group: flowcontrol.apiserver.k8s.io
      name: tenant-replicator(-leader-election)?
    patch: |-
      - op: replace
        path: /apiVersion
        value: flowcontrol.apiserver.k8s.io/v1beta3
