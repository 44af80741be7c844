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
    {{- /* With a new pod's name and address among its labels, an alert would fire anew. The user's own steps come last. */}}
    {{- $instance := dict "action" "replace" "targetLabel" "instance" "replacement" (printf "%s.%s:%v" (include "drover.name" .) .Release.Namespace .Values.service.port) }}
    {{- $steps := concat (list $instance (dict "action" "labeldrop" "regex" "pod")) (.Values.serviceMonitor.endpoint.relabelings | default list) }}
    - {{ merge (dict "port" "http" "interval" .Values.serviceMonitor.interval "relabelings" $steps) .Values.serviceMonitor.endpoint | toJson }}
{{- end }}
