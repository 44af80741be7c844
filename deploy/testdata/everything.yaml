redis:
  addrs: ["127.0.0.1:6380", "rediss://127.0.0.1:6381"]
  user: drover
  password: {secret: redis}
  tls: {secret: redis-tls, clientCertificate: true, serverName: cache.internal}
  enableNotifications: true
  monitorBudget: 5%
keys: patterns
digest: {secret: fleet, key: shared}
mitigate: on
log: {level: debug, format: json}
config:
  thresholds:
    stampede: {loads: 5}
  mitigation:
    rules:
      - match: "price:{id}"
        origin:
          sql: {dsn_env: SHOP_DSN, query: "SELECT payload FROM prices WHERE id = $1"}
          max_bytes: 8000000
        refresh: {ttl: 1d}
      - match: "stock:{id}"
        origin:
          sql: {dsn_file: /etc/drover/secrets/shop/dsn, query: "SELECT payload FROM stock WHERE id = $1"}
        refresh: {ttl: 1h}
secretEnv:
  SHOP_DSN: {secret: shop, key: dsn}
secretFiles: [shop]
persistence: {size: 2Gi, storageClass: fast, retention: 72h}
web:
  externalURL: https://ops.example.com/drover/
  config: {secret: web}
serviceMonitor:
  enabled: true
  labels: {release: monitoring}
  endpoint: {scheme: https}
prometheusRule: {enabled: true}
dashboards: {enabled: true}
imagePullSecrets: [{name: pull}]
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
podAnnotations: {example.com/team: 7}
extraArgs: [--redis.hotkeys]
extraVolumes: [{name: logs, emptyDir: {}}]
extraVolumeMounts: [{name: logs, mountPath: /logs}]
