apiVersion: v1
kind: Service
metadata:
  {{- include "drover.metadata" (list . dict) | nindent 2 }}
spec:
  # A drover that cannot reach Redis is not ready, and its page and metrics say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "drover.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
