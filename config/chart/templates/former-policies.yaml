{{- /*
Release 0.2's pull secret policies stay as they are while they have PullSecretAttachments to read. The
new controller deletes those once its own table has their rules, and the next upgrade then drops these.
*/ -}}
{{- $version := "tenant-replicator.dev/v1beta2" -}}
{{- $in := dict -}}
{{- if .Capabilities.APIVersions.Has (printf "%s/PullSecretAttachment" $version) -}}
{{- range (lookup $version "PullSecretAttachment" "" "").items -}}
{{- $_ := set $in (dig "metadata" "labels" "tenant-replicator.dev/api-group" "" .) true -}}
{{- end -}}
{{- end -}}
{{- $former := list -}}
{{- with include "replicator.mutatingApiVersion" . -}}
{{- $former = append $former (list . "MutatingAdmissionPolicy" "-pull-secrets") -}}
{{- end -}}
{{- if include "replicator.refusesEarlyPods" . -}}
{{- $former = append $former (list "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "-early-pods") -}}
{{- end -}}
{{- range $policy := hasKey $in (include "replicator.apiGroup" .) | ternary $former list -}}
{{- range $kind := list (index $policy 1) (print (index $policy 1) "Binding") -}}
{{- with lookup (first $policy) $kind "" (print (include "replicator.name" $) (last $policy)) }}
---
apiVersion: {{ first $policy }}
kind: {{ $kind }}
{{ include "replicator.clusterMetadata" (list $ (last $policy)) }}
spec: {{ toJson .spec }}
{{- end -}}
{{- end -}}
{{- end -}}
