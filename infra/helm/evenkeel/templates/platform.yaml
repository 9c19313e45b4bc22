{{- /* The CRD is a template, and not in crds/, because Helm never upgrades those. */}}
{{- range $text := .Files.Get "files/platform.yaml" | replace "\r" "" | splitList "\n---\n" | rest }}
{{- $object := fromYaml $text }}
{{- $isCrd := eq $object.kind "CustomResourceDefinition" }}
{{- if and (ne $object.kind "Namespace") (or (not $isCrd) $.Values.crd.install) }}
{{- $_ := set $object.metadata "labels" (include "evenkeel.labels" $ | fromYaml) }}
{{- if $isCrd }}
{{- /* Deleting the CRD would delete every deployed function. */}}
{{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
