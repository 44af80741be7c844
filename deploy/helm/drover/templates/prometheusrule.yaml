{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "drover.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- /* Not through tpl: the braces in the file are Prometheus's. */}}
  {{- .Files.Get "files/drover.rules.yml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
