# The demo's shop with everything that watches it. See docs/deployment.md.
name: drover

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  redis:
    <<: *confined
    image: redis:8.2-alpine
    user: redis
    command: [redis-server, --save, "", --protected-mode, "no", --maxmemory, 64mb]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 15

  shop:
    <<: *confined
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: shop}
    # On Redis's own loopback, the shop can play six hosts with an address each.
    network_mode: service:redis
    command: ["127.0.0.1:6379"]
    read_only: true
    depends_on:
      redis: {condition: service_healthy, restart: true}
      drover: {condition: service_started}

  drover:
    <<: *confined
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: drover}
    command: [run, "--redis.addr=redis:6379", --redis.enable-notifications, "--web.external-url=http://127.0.0.1:10073/"]
    read_only: true
    mem_limit: 256m
    volumes: ["state:/var/lib/drover"]
    ports: ["127.0.0.1:10073:10073"]
    depends_on:
      redis: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts/drover.rules.yml:/etc/prometheus/drover.rules.yml:ro

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../../alerts/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone on this machine may look, and there is no account with a known password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/drover.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/drover.yml:ro
      - ../../dashboards/overview.json:/etc/grafana/dashboards/overview.json:ro
      - ../../dashboards/pattern.json:/etc/grafana/dashboards/pattern.json:ro

volumes:
  state:
