{{- if .Values.dashboards.enabled }}
{{- $metadata := include "drover.metadata" (list . .Values.dashboards.labels) | fromYaml }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- set $metadata "name" (print $metadata.name "-dashboards") | toYaml | nindent 2 }}
data:
  {{- range $path, $_ := .Files.Glob "files/*.json" }}
  drover-{{ base $path }}: {{ $.Files.Get $path | toJson }}
  {{- end }}
{{- end }}
