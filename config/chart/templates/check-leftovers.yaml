{{- /*
Renders nothing. If an uninstall ran without its hook, the release's resources wait on their
finalizers. Helm would take them for installed, and the new controller would prune their replicas.
*/ -}}
{{- if and .Release.IsInstall (include "replicator.valuePrefix" .) -}}
{{- $group := include "replicator.apiGroup" . -}}
{{- $commands := list -}}
{{- range $kind := list "GlobalTenantResource" "TenantResource" -}}
{{- if $.Capabilities.APIVersions.Has (printf "%s/v1beta2/%s" $group $kind) -}}
{{- range (lookup (printf "%s/v1beta2" $group) $kind "" "").items -}}
{{- $release := list (dig "annotations" "meta.helm.sh/release-namespace" "" .metadata) (dig "annotations" "meta.helm.sh/release-name" "" .metadata) -}}
{{- if and .metadata.deletionTimestamp (deepEqual $release (list $.Release.Namespace $.Release.Name)) -}}
{{- $namespace := empty .metadata.namespace | ternary "" (printf " -n %s" .metadata.namespace) -}}
{{- $commands = append $commands (printf `kubectl patch %ss.%s %s%s --type merge -p '{"metadata":{"finalizers":null}}'` (lower $kind) $group .metadata.name $namespace) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- with $commands -}}
{{- fail (printf "resources of an earlier release of this name are still being deleted, and installing now would delete their replicas. Let them go, which keeps the replicas, and install again:\n%s" (join "\n" .)) -}}
{{- end -}}
{{- end -}}
