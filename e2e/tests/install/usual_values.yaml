fullnameOverride: copier
commonLabels: {team: platform}
image:
  tag: 20260131
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /ca}]
podLabels: {tier: 1}
podSecurityContext: {fsGroup: 7}
securityContext: {readOnlyRootFilesystem: false}
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
podDisruptionBudget: {enabled: false}
serviceAccount:
  name: robot
  annotations: {role: copier}
