{{- define "drover.name" -}}
{{- ternary .Release.Name (printf "%s-drover" .Release.Name) (contains "drover" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "drover.selector" -}}
app.kubernetes.io/name: drover
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- /* Takes the root context, and a map of further labels. */}}
{{- define "drover.metadata" -}}
{{- $root := first . -}}
name: {{ include "drover.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "drover.selector" $root | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version | replace "+" "_" }}
  {{- range $name, $value := last . }}
  {{ $name }}: {{ $value | quote }}
  {{- end }}
{{- end }}

{{- define "drover.config" -}}
{{- if kindIs "string" .Values.config }}{{ .Values.config }}{{ else }}{{ toYaml (.Values.config | default dict) }}{{ end -}}
{{- end }}

{{- /* "helm upgrade --reuse-values" brings no defaults for values that the earlier chart lacked. */}}
{{- define "drover.persistence" -}}
{{- $persistence := mergeOverwrite (dict "size" "1Gi") (.Values.persistence | default dict) }}
{{- if kindIs "invalid" $persistence.enabled }}
  {{- /* The old pod stops first, so a claim that nothing fills would turn an upgrade into an outage. */}}
  {{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "drover.name" .) }}
  {{- $claim := or (not $running) $persistence.storageClass $persistence.existingClaim }}
  {{- range dig "spec" "template" "spec" "volumes" list $running }}
    {{- $claim = or $claim (and (eq .name "drover-state") .persistentVolumeClaim) }}
  {{- end }}
  {{- $_ := set $persistence "enabled" (not (empty $claim)) }}
{{- end }}
{{ toYaml $persistence }}
{{- end }}

{{- define "drover.digest" -}}
{{ mergeOverwrite (dict "key" "secret") (.Values.digest | default dict) | toYaml }}
{{- end }}

{{- define "drover.digestName" -}}
{{ include "drover.name" . }}-digest
{{- end }}

{{- /* The Secrets to mount, by their directory under /etc/drover. */}}
{{- define "drover.secrets" -}}
digest: {{ (include "drover.digest" . | fromYaml).secret | default (include "drover.digestName" .) | quote }}
password: {{ .Values.redis.password.secret | quote }}
tls: {{ .Values.redis.tls.secret | quote }}
web: {{ .Values.web.config.secret | quote }}
{{- range .Values.secretFiles }}
secrets/{{ . }}: {{ . | quote }}
{{- end }}
{{- end }}

{{- /* The kubelet has no password or client certificate, so behind a web configuration it probes the port. */}}
{{- define "drover.probe" -}}
{{- if (first .).Values.web.config.secret -}}
tcpSocket: {port: http}
{{- else -}}
httpGet: {port: http, path: {{ last . }}}
{{- end }}
timeoutSeconds: 5
{{- end }}

{{- define "drover.args" -}}
{{- $redis := .Values.redis -}}
{{- if and $redis.addrs $redis.addrsFrom.secret }}
  {{- fail "set redis.addrs or redis.addrsFrom.secret, not both" }}
{{- else if not (or $redis.addrs $redis.addrsFrom.secret .Values.capture.interface (regexMatch "--(query-log|kafka.(events|logs)-topic|capture.interface)" (join " " .Values.extraArgs))) }}
  {{- fail "no server to watch; set redis.addrs, as in --set 'redis.addrs={redis:6379}'" }}
{{- end -}}
- run
- --web.listen-address=:10073
- --config.file=/etc/drover/config/drover.yml
{{- /* A capture runs as root with no right to override permissions, and could not open the other user's folder. */}}
- --storage.path=/var/lib/drover/{{ if .Values.capture.interface }}capture{{ else }}history{{ end }}
{{- with (include "drover.persistence" . | fromYaml).retention }}
- --storage.retention={{ . }}
{{- end }}
{{- with .Values.web.externalURL }}
- {{ print "--web.external-url=" . | quote }}
{{- end }}
{{- range $redis.addrs }}
{{- if regexMatch ":[^/].*@|://.*:.*@|password=" . }}
  {{- fail "an address in redis.addrs holds a password; put it in a Secret, and set redis.password or redis.addrsFrom" }}
{{- end }}
- {{ printf "--redis.addr=%s" . | quote }}
{{- end }}
{{- with .Values.capture.interface }}
- {{ print "--capture.interface=" . | quote }}
{{- end }}
{{- range .Values.capture.ports }}
- --capture.port={{ . }}
{{- end }}
- --redis.monitor-budget={{ $redis.monitorBudget }}
{{- if $redis.enableNotifications }}
- --redis.enable-notifications
{{- end }}
{{- with $redis.user }}
- {{ print "--redis.user=" . | quote }}
{{- end }}
{{- if $redis.password.secret }}
- --redis.password-file=/etc/drover/password/{{ $redis.password.key }}
{{- end }}
{{- if $redis.tls.secret }}
{{- with $redis.tls.caKey }}
- --redis.tls-ca-file=/etc/drover/tls/{{ . }}
{{- end }}
{{- if $redis.tls.clientCertificate }}
- --redis.tls-cert-file=/etc/drover/tls/tls.crt
- --redis.tls-key-file=/etc/drover/tls/tls.key
{{- end }}
{{- end }}
{{- with $redis.tls.serverName }}
- --redis.tls-server-name={{ . }}
{{- end }}
{{- if .Values.web.config.secret }}
- --web.config.file=/etc/drover/web/{{ .Values.web.config.key }}
{{- end }}
- --keys={{ .Values.keys }}
{{- /* The file would win over the variable. */}}
{{- if not (hasKey .Values.secretEnv "DROVER_KAFKA_SECRET") }}
- --kafka.secret-file=/etc/drover/digest/{{ (include "drover.digest" . | fromYaml).key }}
{{- end }}
{{- /* Helm reads a bare on or off as a boolean. */}}
- --mitigate={{ if kindIs "bool" .Values.mitigate }}{{ ternary "on" "off" .Values.mitigate }}{{ else }}{{ .Values.mitigate }}{{ end }}
- --log.level={{ .Values.log.level }}
- --log.format={{ .Values.log.format }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
