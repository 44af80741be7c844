{{- $digest := include "drover.digest" . | fromYaml }}
{{- if not $digest.secret }}
{{- $name := include "drover.digestName" . }}
{{- $kept := dig "data" $digest.key "" (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  {{- set (include "drover.metadata" (list . dict) | fromYaml) "name" $name | toYaml | nindent 2 }}
data:
  {{ $digest.key }}: {{ $kept | default (randAlphaNum 32 | b64enc) | quote }}
{{- end }}
