{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "drover.metadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "drover.selector" . | nindent 6 }}
  endpoints:
    - {{ merge (dict "port" "http" "interval" .Values.serviceMonitor.interval) .Values.serviceMonitor.endpoint | toJson }}
{{- end }}
