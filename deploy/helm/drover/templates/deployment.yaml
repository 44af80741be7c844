{{- $secrets := include "drover.secrets" . | fromYaml -}}
{{- $persistence := include "drover.persistence" . | fromYaml -}}
{{- $podSecurity := deepCopy .Values.podSecurityContext -}}
{{- $security := deepCopy .Values.securityContext -}}
{{- if .Values.capture.interface -}}
  {{- /* Kubernetes gives an added capability to root alone. */ -}}
  {{- $_ := set (set $podSecurity "runAsNonRoot" false) "runAsUser" 0 -}}
  {{- $capabilities := $security.capabilities | default dict -}}
  {{- $_ = set $security "capabilities" (set $capabilities "add" (append ($capabilities.add | default list) "NET_RAW" | uniq)) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "drover.metadata" (list . dict) | nindent 2 }}
spec:
  # Two at once would double the cost to Redis, and mitigate twice. A rolling update would also wait for the volume.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "drover.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "drover.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "drover.config" . | sha256sum | quote }}
        {{- range $name, $value := .Values.podAnnotations }}
        {{ $name }}: {{ $value | quote }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service's variables would begin with DROVER_, as the flags' do.
      enableServiceLinks: false
      {{- if .Values.capture.interface }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext: {{ toJson $podSecurity }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: drover
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "drover.args" . | nindent 12 }}
          {{- if or .Values.secretEnv .Values.redis.addrsFrom.secret }}
          env:
            {{- $variables := deepCopy .Values.secretEnv }}
            {{- if .Values.redis.addrsFrom.secret }}
            {{- $_ := set $variables "DROVER_REDIS_ADDR" .Values.redis.addrsFrom }}
            {{- end }}
            {{- range $name, $from := $variables }}
            - name: {{ $name | quote }}
              valueFrom:
                secretKeyRef:
                  name: {{ required (printf "secretEnv.%s needs a secret" $name) $from.secret | quote }}
                  key: {{ required (printf "secretEnv.%s needs a key" $name) $from.key | quote }}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: 10073}
          # Liveness must not depend on Redis, as /-/ready does at first.
          livenessProbe:
            {{- include "drover.probe" (list . "/-/healthy") | nindent 12 }}
            failureThreshold: 6
          readinessProbe:
            {{- include "drover.probe" (list . "/-/ready") | nindent 12 }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson $security }}
          volumeMounts:
            - {name: config, mountPath: /etc/drover/config, readOnly: true}
            - {name: drover-state, mountPath: /var/lib/drover}
            {{- range $dir, $secret := $secrets }}
            {{- if $secret }}
            - {name: secret-{{ sha256sum $dir | trunc 8 }}, mountPath: /etc/drover/{{ $dir }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "drover.name" . }}}
        - name: drover-state
          {{- if $persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ $persistence.existingClaim | default (include "drover.name" .) | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- range $dir, $secret := $secrets }}
        {{- if $secret }}
        - name: secret-{{ sha256sum $dir | trunc 8 }}
          secret: {secretName: {{ $secret | quote }}, defaultMode: 288} # 0440
        {{- end }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
