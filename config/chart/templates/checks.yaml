{{- /* Renders nothing. It stops an installation that would not be what the values ask for. */ -}}
{{- $prefix := include "replicator.valuePrefix" . -}}

{{- if eq (toString .Values.enabled) "false" -}}
{{- fail (printf "enabled=false works only for a dependency that has `condition: %s.enabled` in its parent's Chart.yaml" .Chart.Name) -}}
{{- end -}}

{{- $served := include "replicator.servesPolicies" . -}}
{{- $settings := list -}}
{{- range $guard, $_ := include "replicator.guards" . | fromYaml -}}
{{- if get (include "replicator.settings" $ | fromYaml).guard $guard -}}
{{- $settings = append $settings (printf "%sguard.%s=false" $prefix $guard) -}}
{{- end -}}
{{- end -}}
{{- if include "replicator.refusesEarlyPods" . -}}
{{- $settings = append $settings (printf "%spullSecrets.refusingPolicy=false" $prefix) -}}
{{- end -}}
{{- if and $settings (not $served) -}}
{{- fail (printf "the guards need ValidatingAdmissionPolicy v1, which came with Kubernetes 1.30 and which this cluster (%s) does not serve. docs/install.md says what each guard prevents. To install without them, add: --set %s" .Capabilities.KubeVersion.Version (join "," $settings)) -}}
{{- end -}}
