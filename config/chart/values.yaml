# in-place: serve capsule.clastix.io where Capsule's controller does not run.
# beside-capsule: serve tenant-replicator.dev next to a running Capsule.
mode: in-place

image:
  # No image is published: build the Dockerfile and name your copy here.
  repository: tenant-replicator
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# How many replicas a resource may remove in ten minutes unless its spec says otherwise, such as 50
# or 20%. A change that would remove more waits for `tenant-replicator approve`. Empty allows any.
pruneLimit: ""
# More flags for `tenant-replicator run`, such as --workers=16.
extraArgs: []
# More environment variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
extraEnv: []
resources:
  requests:
    cpu: 100m
    memory: 128Mi
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []

rbac:
  # The kinds that can be read and replicated. An aggregated ClusterRole can add more.
  # Without the mutating policy, attachPullSecrets needs serviceaccounts among them.
  kinds:
    - apiGroups: [""]
      resources: [secrets, configmaps, serviceaccounts, limitranges, resourcequotas]
    - apiGroups: [networking.k8s.io]
      resources: [networkpolicies]
    - apiGroups: [policy]
      resources: [poddisruptionbudgets]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles, rolebindings]
  # The ClusterRoles that a replicated RoleBinding may refer to.
  bindableClusterRoles: [view, edit, admin]
  # The names of the ServiceAccounts that resources may act as. Empty allows any.
  impersonatedNames: []

guard:
  # Keeps tenant owners from changing replicas or forging their marks.
  replicas: true
  # Guards the tenant label of namespaces. Ignored beside Capsule, which does that itself.
  tenantLabel: true
  # Makes --cascade=orphan keep the replicas even if no controller runs at that moment.
  orphaning: true

# The admission policies behind attachPullSecrets.
pullSecrets:
  # Gives pods their pull secrets as they are created. Without it, they go on ServiceAccounts.
  # auto: where the cluster serves MutatingAdmissionPolicy. true: always, as v1 unless only v1beta1
  # is known to be served. v1 or v1beta1: always, in that version. false: never.
  mutatingPolicy: auto
  # Refuses a pod whose account has no pull secret yet, so that its controller tries again.
  refusingPolicy: false

flowControl:
  enabled: true
  # The controller's share of the API server's concurrency. The built-in levels add up to 245.
  shares: 30
