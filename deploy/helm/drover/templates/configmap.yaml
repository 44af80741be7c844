apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drover.metadata" (list . dict) | nindent 2 }}
data:
  drover.yml: |
    {{- include "drover.config" . | nindent 4 }}
