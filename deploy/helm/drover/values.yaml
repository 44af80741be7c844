# Each setting called "secret" names a Secret in the release's namespace.

image:
  repository: drover # where you pushed the build of deploy/Dockerfile
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

redis:
  addrs: [] # host:port, or URLs without a password
  addrsFrom: {secret: "", key: addrs} # instead of addrs, for URLs that hold passwords
  user: ""
  password: {secret: "", key: password} # mounted as a file, so a new one needs no restart
  tls:
    secret: ""
    caKey: ca.crt # empty for the system's authorities
    clientCertificate: false # present the Secret's tls.crt and tls.key
    serverName: ""
  enableNotifications: false # lets drover add the keyspace notification flags that show misses
  monitorBudget: 2%

# Packets in place of MONITOR. The pod then shares its node's network, and runs as root with NET_RAW alone.
# Put it on the right node with nodeSelector or affinity.
capture:
  interface: "" # such as eth0, or any
  ports: [] # those of redis.addrs, or 6379, if empty

keys: masked # masked, full or patterns
# Keys the digests of masked keys: one line of at least 16 characters. If no Secret is named, the chart
# makes one and keeps it through upgrades. Name your own where "helm template" renders the chart, as in Argo CD.
digest: {secret: "", key: secret}
mitigate: "off" # off, dry-run or on
log: {level: info, format: logfmt}

# drover's YAML file: a map, or its text, which keeps tags such as !!binary.
config: null

# Variables for dsn_env and {env: ...} in config, as NAME: {secret: ..., key: ...}.
secretEnv: {}
# Secrets for dsn_file and {file: ...}, each mounted at /etc/drover/secrets/NAME/.
secretFiles: []

# The history, and what drover has learned. The claim outlasts "helm uninstall".
persistence:
  # If false, they are lost with the pod. If null, a new release gets a claim, and one that
  # runs without gets none until you set this, storageClass or existingClaim.
  enabled: null
  size: 1Gi
  storageClass: "" # the cluster's default if empty; a block volume, not NFS
  existingClaim: "" # in place of the chart's own; one for each release
  retention: "" # drover's default if empty

web:
  externalURL: "" # where people open the page, for the links in alerts
  # TLS and basic authentication. The Secret is mounted at /etc/drover/web/, with any certificates in it.
  config: {secret: "", key: web.yml}

service:
  port: 10073

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {cpu: "1", memory: 256Mi}

serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  endpoint: {} # further fields, such as scheme, tlsConfig and basicAuth
prometheusRule:
  enabled: false
  labels: {}
dashboards: # a ConfigMap for Grafana's sidecar
  enabled: false
  labels: {grafana_dashboard: "1"}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch # or each start would open the history's files to the group
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

extraArgs: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
