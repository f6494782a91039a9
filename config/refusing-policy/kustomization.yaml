# Changes nothing: the refusing policy is part of every installation that lacks the mutating one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: []
