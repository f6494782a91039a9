{{- /*
Renders nothing. Beside a running Capsule, the mode in-place would replicate nothing, and its guard
would keep every tenant owner from creating a namespace. Replacing Capsule starts with no replicas.
*/ -}}
{{- if and (include "replicator.inPlace" .) (ne (int .Values.replicas) 0) -}}
{{- $set := printf "--set %s" (include "replicator.valuePrefix" .) -}}
{{- $configurations := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "" -}}
{{- range $configuration := $configurations.items -}}
{{- range .webhooks -}}
{{- if regexMatch `^namespaces\.(.+\.)?(projectcapsule\.dev|capsule\.clastix\.io)$` .name -}}
{{- fail (printf "Capsule runs here (its webhooks are in %s), and the mode in-place would keep its tenant owners from creating namespaces. To replace Capsule, follow docs/migrating.md. To run beside it, add: %smode=beside-capsule" $configuration.metadata.name $set) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- /* Argo CD cannot look anything up, and knows only the kinds. Those outlive Capsule. */ -}}
{{- if and (not $configurations) (not .Values.mode) (.Capabilities.APIVersions.Has "capsule.clastix.io/v1beta2/CapsuleConfiguration") -}}
{{- fail (printf "this cluster has Capsule's CRDs, so name the mode. If Capsule runs, add %smode=beside-capsule. If it is gone, add %smode=in-place" $set $set) -}}
{{- end -}}
{{- end -}}
