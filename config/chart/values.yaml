# in-place: serve capsule.clastix.io where Capsule's controller does not run.
# beside-capsule: serve tenant-replicator.dev next to a running Capsule.
# Empty is in-place. The chart stops if that would harm a Capsule that runs.
mode: ""

# For `condition: tenant-replicator.enabled` in a parent chart.
enabled: true
# The objects are named RELEASE-tenant-replicator. These replace the second part, or all of it.
nameOverride: ""
fullnameOverride: ""
# Labels for every object, and for the pods.
commonLabels: {}

image:
  # No image is published: build the Dockerfile and name your copy here.
  repository: tenant-replicator
  # Defaults to the chart's appVersion. Quote a tag such as "1.10", which YAML would read as 1.1.
  tag: ""
  # Such as sha256:0123..., which then decides what is pulled.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# How many replicas a resource may remove in ten minutes unless its spec says otherwise, such as 50
# or 20%. A change that would remove more waits for `tenant-replicator approve`. Empty allows any.
pruneLimit: ""
# A limited install reads and writes in these namespaces only, sources and targets alike, and gets
# Roles there in place of cluster-wide rights. Upgrade the release again after creating a listed one.
# namespaces: [platform, team-a, team-b]

# Other clusters that a reference may name. Each has a kubeconfig in a Secret of the release's
# namespace, under the key `kubeconfig` unless `key` names another.
sourceClusters: []
  # - {name: hub, secret: hub-kubeconfig}

# More flags for `tenant-replicator run`, such as --workers=16.
extraArgs: []
# More environment variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
extraEnv: []
resources:
  requests:
    cpu: 100m
    memory: 128Mi
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
# Fields to add to, or replace in, those that the `restricted` security level asks for.
podSecurityContext: {}
securityContext: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty prefers one pod on each node.
topologySpreadConstraints: []
podDisruptionBudget:
  enabled: true

serviceAccount:
  create: true
  # Defaults to the name of the other objects. The rights and the guards follow it.
  name: ""
  labels: {}
  annotations: {}

# The next three sections have their defaults in templates/_settings.tpl, where every upgrade
# finds the current ones. Write only what you want to differ.
rbac: {}
  # The kinds that can be read and replicated, in place of the usual ones. An aggregated ClusterRole
  # can add more. attachPullSecrets needs serviceaccounts among them.
  # kinds: [{apiGroups: [""], resources: [secrets, serviceaccounts]}]
  #
  # The ClusterRoles that a replicated RoleBinding may refer to, in place of view, edit, admin,
  # and the chart's own -author and -sharer.
  # bindableClusterRoles: [view]
  #
  # The names of the ServiceAccounts that resources may act as. By default, any.
  # impersonatedNames: [replicator]

# All are on. They need Kubernetes 1.30. Before that, the chart installs only if you turn them off.
guard: {}
  # Keeps tenant owners from changing replicas or forging their marks.
  # replicas: false
  #
  # Guards the tenant label of namespaces. Ignored beside Capsule, which does that itself.
  # tenantLabel: false
  #
  # Makes --cascade=orphan keep the replicas even if no controller runs at that moment.
  # orphaning: false
  #
  # Refuses a resource with a misspelt field. Left out where the cluster has no admission policies.
  # fields: false

# The admission policies behind attachPullSecrets.
pullSecrets: {}
  # Gives a pod the pull secrets that its ServiceAccount cannot, as it is created.
  # auto, the default: where the cluster serves MutatingAdmissionPolicy. true: always, as v1 unless
  # only v1beta1 is known to be served. v1 or v1beta1: always, in that version. false: never.
  # mutatingPolicy: v1
  #
  # Refuses a pod whose account has no pull secret yet, so that its controller tries again.
  # auto, the default: where the mutating policy is not installed. true: always. false: never.
  # refusingPolicy: false

flowControl:
  enabled: true
  # The controller's share of the API server's concurrency. The built-in levels add up to 245.
  shares: 30

# Each of the three goes into the release's namespace unless it names another.
monitoring:
  # This and the rules need the Prometheus Operator's CRDs. kube-prometheus-stack takes only those
  # labelled with its own release, such as {release: kube-prometheus-stack}.
  serviceMonitor:
    enabled: false
    labels: {}
    annotations: {}
    namespace: ""
    # Empty is 15s.
    interval: ""
  rules:
    enabled: false
    # Where your copy of docs/runbook.md is served. Each alert links to a section of it.
    runbookUrl: ""
    labels: {}
    annotations: {}
    namespace: ""
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    # Empty is {grafana_dashboard: "1"}.
    labels: {}
    annotations: {}
    namespace: ""
