apiVersion: v2
name: tenant-replicator
description: Replicates pull secrets and other objects into the namespaces of Capsule tenants
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.28.0-0"
