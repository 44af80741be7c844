global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [drover.rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: drover
    static_configs:
      - targets: ["drover:10073"]
