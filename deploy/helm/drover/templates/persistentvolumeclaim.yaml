{{- $persistence := include "drover.persistence" . | fromYaml }}
{{- if and $persistence.enabled (not $persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "drover.metadata" (list . dict) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  # Two drovers cannot share a folder.
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $persistence.size }}}
{{- end }}
