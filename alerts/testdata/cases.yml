# Run with: promtool test rules alerts/testdata/cases.yml
# Samples are a minute apart. Cases that look at ALERTS show that nothing else fires.
rule_files: [../drover.rules.yml]
evaluation_interval: 1m

tests:
  - name: the first stampede fires at once as warning, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning", fix="single_flight", key="page:front"}'
        values: _ _ 60x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStampede", severity="warning", job="cache", instance="a", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverStampede
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "stampede", pattern: "page:*"}
            exp_annotations:
              summary: Many requests loaded the same key from the origin at once.
              description: '60 origin loads for the key `page:front` in the pattern `page:*`. First fix: single_flight.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstampede

  - name: an alert links to the page of its own drover, and stays the same alert when the address changes
    interval: 1m
    input_series:
      - series: 'drover_page_info{job="cache", instance="a", url="https://ops.example/drover/"}'
        values: 1 1 1 stale
      - series: 'drover_page_info{job="cache", instance="a", url="https://new.example/"}'
        values: _ _ _ 1x9
      - series: 'drover_page_info{job="other", instance="a", url="https://other.example/"}'
        values: 1x12
      - series: 'drover_incidents_total{job="cache", instance="a", cache="eu 1", kind="stampede"}'
        values: 0 0 1x10
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", cache="eu 1", kind="stampede", pattern="a&b=#+%é <*>", min_severity="warning"}'
        values: _ _ 100x10
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", cache="eu 1", kind="stampede", pattern="a&b=#+%é <*>", min_severity="warning"}'
        values: _ _ 60x10
      - series: 'drover_incidents_total{job="cache", instance="a", kind="avalanche"}'
        values: 0 0 1x10
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="avalanche", pattern="p:*", min_severity="warning"}'
        values: _ _ 100x10
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="avalanche", pattern="p:*", min_severity="warning"}'
        values: _ _ 300x10
      - series: 'drover_source_up{job="cache", instance="a", source="r:1"}'
        values: 0x12
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(count_over_time(ALERTS{alertname="DroverStampede"}[9m]))', exp_samples: [{labels: '{}', value: 1}]}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverStampede
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a, cache: eu 1, kind: stampede, pattern: "a&b=#+%é <*>"}
            exp_annotations:
              summary: Many requests loaded the same key from the origin at once.
              description: '60 origin loads in the cache `eu 1` in the pattern `a&b=#+%é \x3c*\x3e`. See https://ops.example/drover/incidents?cache=eu+1&pattern=a%26b%3D%23%2B%25%C3%A9+%3C%2A%3E&kind=stampede'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstampede
      - eval_time: 3m
        alertname: DroverAvalanche
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a, kind: avalanche}
            exp_annotations:
              summary: Many cached keys were lost or made stale, and are being loaded again.
              description: '300 origin loads in the pattern `p:*`. See https://new.example/incidents?kind=avalanche'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droveravalanche
      - eval_time: 5m
        alertname: DroverSourceDown
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a, source: "r:1"}
            exp_annotations:
              summary: drover has lost a Redis node or a query log.
              description: r:1 is not being watched. See https://new.example/
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droversourcedown

  - name: a disk that stays out of use fires, and a short stall does not
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x20
      - series: 'drover_storage_up{job="cache", instance="a"}'
        values: 1 0 0 1 1 0x15
    promql_expr_test:
      - {eval_time: 9m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 10m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStorageDown", severity="warning", job="cache", instance="a", alertstate="firing"}'
            value: 1

  - name: what is standing is only info, and a change on top of it fires
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="hot_key"}'
        values: 0x29 1x30
      - series: 'drover_standing_incidents{job="cache", instance="a", kind="hot_key"}'
        values: 0 2x58
      - series: 'drover_standing_incidents{job="cache", instance="a", kind="penetration"}'
        values: 0x59
      - series: 'drover_standing_incident_per_second{job="cache", instance="a", kind="hot_key", pattern="page:*", key="page:front"}'
        values: _ 5000x58
      - series: 'drover_top_key_commands_per_second{job="cache", instance="a", pattern="page:*", key="page:front"}'
        values: 5000x59
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="hot_key", pattern="page:*", min_severity="warning"}'
        values: _x30 1800x29
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="hot_key", pattern="page:*", min_severity="warning", key="page:front"}'
        values: _x30 0x29
    promql_expr_test:
      - {eval_time: 9m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 29m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStanding", severity="info", job="cache", instance="a", kind="hot_key", alertstate="firing"}'
            value: 1
      - {eval_time: 29m, expr: 'count_over_time(ALERTS{severity!="info"}[60m])', exp_samples: []}
      - eval_time: 30m
        expr: ALERTS{alertstate="firing", severity!="info"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverHotKey", severity="warning", job="cache", instance="a", kind="hot_key", pattern="page:*", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 15m
        alertname: DroverStanding
        exp_alerts:
          - exp_labels: {severity: "info", job: "cache", instance: "a", kind: "hot_key"}
            exp_annotations:
              summary: A hot key or a flow of absent ids is part of the ordinary day.
              description: 'Standing conditions of the kind hot_key: 2. The page of a lists them.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstanding

  - name: the first stampede fires at once as critical, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning", fix="single_flight", key="page:front"}'
        values: _ _ 900x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="critical"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="critical", fix="single_flight", key="page:front"}'
        values: _ _ 900x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStampede", severity="critical", job="cache", instance="a", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverStampede
        exp_alerts:
          - exp_labels: {severity: "critical", job: "cache", instance: "a", kind: "stampede", pattern: "page:*"}
            exp_annotations:
              summary: Many requests loaded the same key from the origin at once.
              description: '900 origin loads for the key `page:front` in the pattern `page:*`. First fix: single_flight.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstampede

  - name: the first synchronized_expiry fires at once as warning, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="synchronized_expiry"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="synchronized_expiry", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="synchronized_expiry", pattern="page:*", min_severity="warning", fix="ttl_jitter"}'
        values: _ _ 60x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverSynchronizedExpiry", severity="warning", job="cache", instance="a", kind="synchronized_expiry", pattern="page:*", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverSynchronizedExpiry
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "synchronized_expiry", pattern: "page:*"}
            exp_annotations:
              summary: Many keys expired together and were loaded again.
              description: '60 origin loads in the pattern `page:*`. First fix: ttl_jitter.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droversynchronizedexpiry

  - name: the first synchronized_expiry fires at once as critical, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="synchronized_expiry"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="synchronized_expiry", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="synchronized_expiry", pattern="page:*", min_severity="warning", fix="ttl_jitter"}'
        values: _ _ 900x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="synchronized_expiry", pattern="page:*", min_severity="critical"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="synchronized_expiry", pattern="page:*", min_severity="critical", fix="ttl_jitter"}'
        values: _ _ 900x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverSynchronizedExpiry", severity="critical", job="cache", instance="a", kind="synchronized_expiry", pattern="page:*", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverSynchronizedExpiry
        exp_alerts:
          - exp_labels: {severity: "critical", job: "cache", instance: "a", kind: "synchronized_expiry", pattern: "page:*"}
            exp_annotations:
              summary: Many keys expired together and were loaded again.
              description: '900 origin loads in the pattern `page:*`. First fix: ttl_jitter.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droversynchronizedexpiry

  - name: the first penetration fires at once as warning, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="penetration"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="penetration", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="penetration", pattern="page:*", min_severity="warning", fix="null_caching"}'
        values: _ _ 60x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverPenetration", severity="warning", job="cache", instance="a", kind="penetration", pattern="page:*", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverPenetration
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "penetration", pattern: "page:*"}
            exp_annotations:
              summary: Requests for ids that do not exist pass the cache.
              description: '60 origin loads in the pattern `page:*`. First fix: null_caching.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverpenetration

  - name: the first penetration fires at once as critical, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="penetration"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="penetration", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="penetration", pattern="page:*", min_severity="warning", fix="null_caching"}'
        values: _ _ 900x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="penetration", pattern="page:*", min_severity="critical"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="penetration", pattern="page:*", min_severity="critical", fix="null_caching"}'
        values: _ _ 900x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverPenetration", severity="critical", job="cache", instance="a", kind="penetration", pattern="page:*", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverPenetration
        exp_alerts:
          - exp_labels: {severity: "critical", job: "cache", instance: "a", kind: "penetration", pattern: "page:*"}
            exp_annotations:
              summary: Requests for ids that do not exist pass the cache.
              description: '900 origin loads in the pattern `page:*`. First fix: null_caching.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverpenetration

  - name: the first avalanche fires at once as warning, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="avalanche"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="avalanche", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="avalanche", pattern="page:*", min_severity="warning", fix="prewarm"}'
        values: _ _ 60x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverAvalanche", severity="warning", job="cache", instance="a", kind="avalanche", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverAvalanche
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "avalanche"}
            exp_annotations:
              summary: Many cached keys were lost or made stale, and are being loaded again.
              description: '60 origin loads in the pattern `page:*`. First fix: prewarm.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droveravalanche

  - name: the first avalanche fires at once as critical, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="avalanche"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="avalanche", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="avalanche", pattern="page:*", min_severity="warning", fix="prewarm"}'
        values: _ _ 900x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="avalanche", pattern="page:*", min_severity="critical"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="avalanche", pattern="page:*", min_severity="critical", fix="prewarm"}'
        values: _ _ 900x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverAvalanche", severity="critical", job="cache", instance="a", kind="avalanche", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverAvalanche
        exp_alerts:
          - exp_labels: {severity: "critical", job: "cache", instance: "a", kind: "avalanche"}
            exp_annotations:
              summary: Many cached keys were lost or made stale, and are being loaded again.
              description: '900 origin loads in the pattern `page:*`. First fix: prewarm.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droveravalanche

  - name: an avalanche in some patterns has a scope, and hides no flush
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="avalanche"}'
        values: 0 0 2x8
      - series: 'drover_last_incident_info{job="cache", instance="a", kind="avalanche", pattern="list:*", severity="warning", cause="invalidation"}'
        values: _ _ 1x8
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="avalanche", pattern="list:*", min_severity="warning"}'
        values: _ _ 100x8
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="avalanche", pattern="list:*", min_severity="warning"}'
        values: _ _ 400x8
      - series: 'drover_last_incident_info{job="cache", instance="a", kind="avalanche", pattern="page:*", severity="warning", cause="flush"}'
        values: _ _ 1x8
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="avalanche", pattern="page:*", min_severity="warning"}'
        values: _ _ 110x8
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="avalanche", pattern="page:*", min_severity="warning"}'
        values: _ _ 60x8
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverAvalanche
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "avalanche", scope: "patterns"}
            exp_annotations:
              summary: Many cached keys were lost or made stale, and are being loaded again.
              description: '400 origin loads in the pattern `list:*`.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droveravalanche
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "avalanche"}
            exp_annotations:
              summary: Many cached keys were lost or made stale, and are being loaded again.
              description: '60 origin loads in the pattern `page:*`.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droveravalanche

  - name: the first hot_key fires at once as warning, and ends
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="hot_key"}'
        values: 0 0 1x58
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="hot_key", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x58
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="hot_key", pattern="page:*", min_severity="warning", fix="local_cache", key="page:front"}'
        values: _ _ 60x58
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverHotKey", severity="warning", job="cache", instance="a", kind="hot_key", pattern="page:*", alertstate="firing"}'
            value: 1
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[5m])', exp_samples: []}
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverHotKey
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "hot_key", pattern: "page:*"}
            exp_annotations:
              summary: One key takes a large share of the traffic.
              description: 'Heavy traffic for the key `page:front` in the pattern `page:*`. First fix: local_cache.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverhotkey

  - name: incidents from before the first scrape, and then a restart, fire nothing
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 3x5 stale 0x30
      - series: 'up{job="cache", instance="a"}'
        values: 1x5 0 1x30
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 100x5 stale
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 100x5 stale
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="critical"}'
        values: 100x5 stale
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="critical"}'
        values: 100x5 stale
    promql_expr_test:
      - {eval_time: 20m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}

  - name: a new stampede does not wake an old one
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 1 1 2x9
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="old:*", min_severity="warning"}'
        values: 50x9
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="old:*", min_severity="warning"}'
        values: 20x9
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ _ 100x9
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ _ 60x9
    promql_expr_test:
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStampede", severity="warning", job="cache", instance="a", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1

  - name: a stampede right after a restart fires, though the counter looks the same
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 1x9
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 50 50 100x7
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 60x9
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStampede", severity="warning", job="cache", instance="a", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1

  - name: a stampede every five minutes is one unbroken alert, while its key changes
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0 1x4 2x4 3x4 4x4 5x4
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ 60x4 360x4 660x4 960x4 1260x4
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning", key="page:1200"}'
        values: _ 900x9 stale
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning", key="page:1210"}'
        values: _x11 700x14
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="critical"}'
        values: _ 60x4 360x4 660x4 960x4 1260x4
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="critical", key="page:1200"}'
        values: _ 900x9 stale
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="critical", key="page:1210"}'
        values: _x11 700x14
    promql_expr_test:
      - eval_time: 25m
        expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        exp_samples:
          - labels: '{alertname="DroverStampede", severity="critical", job="cache", instance="a", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 25

  - name: a restart between repeats does not break the alert
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0 1 1 0 0 0 1x4
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ 60 60 stale _ _ 360x4
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ 60 60 stale _ _ 60x4
    promql_expr_test:
      - eval_time: 10m
        expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        exp_samples:
          - labels: '{alertname="DroverStampede", severity="warning", job="cache", instance="a", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 10

  - name: an incident that lasts keeps firing
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="hot_key"}'
        values: 1x40
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="hot_key", pattern="page:*", min_severity="warning"}'
        values: 0+60x40
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="hot_key", pattern="page:*", min_severity="warning"}'
        values: 0x40
    promql_expr_test:
      - eval_time: 40m
        expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        exp_samples:
          - labels: '{alertname="DroverHotKey", severity="warning", job="cache", instance="a", kind="hot_key", pattern="page:*", alertstate="firing"}'
            value: 40

  - name: a key stays text
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0 1
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ 60
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", kind="stampede", pattern="page:*", min_severity="warning", key="`<!channel>{{ $value }}", query="SELECT a FROM b"}'
        values: _ 60
    promql_expr_test:
      - eval_time: 1m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStampede", severity="warning", job="cache", instance="a", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 1m
        alertname: DroverStampede
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "stampede", pattern: "page:*"}
            exp_annotations:
              summary: Many requests loaded the same key from the origin at once.
              description: '60 origin loads for the key `\x60\x3c!channel\x3e{{ $value }}` in the pattern `page:*` by the query `SELECT a FROM b`.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstampede

  - name: a forecast fires when it is both large and near
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_forecast_expected_loads{job="cache", instance="a", kind="stampede", pattern="page:*", key="page:1"}'
        values: 3000x9
      - series: 'drover_forecast_due_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", key="page:1"}'
        values: 1020-60x9
      - series: 'drover_forecast_expected_loads{job="cache", instance="a", kind="stampede", pattern="page:*", key="page:2"}'
        values: 600x9
      - series: 'drover_forecast_due_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", key="page:2"}'
        values: 1020-60x9
      - series: 'drover_forecast_expected_loads{job="cache", instance="a", kind="stampede", pattern="page:*", key="page:3"}'
        values: 499x9
      - series: 'drover_forecast_due_seconds{job="cache", instance="a", kind="stampede", pattern="page:*", key="page:3"}'
        values: 600-60x9
    promql_expr_test:
      - {eval_time: 2m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 3m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverLargeIncidentForecast", severity="warning", job="cache", instance="a", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 3m
        alertname: DroverLargeIncidentForecast
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", kind: "stampede", pattern: "page:*"}
            exp_annotations:
              summary: A large incident is due within 15 minutes.
              description: 'About 3000 origin loads are expected for the key `page:1` in the pattern `page:*`. First fix: prewarm.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverlargeincidentforecast

  - name: drover is down, and other targets are not its business
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x4 stale
      - series: 'up{job="cache", instance="a"}'
        values: 1x4 0x30
      - series: 'up{job="node", instance="b"}'
        values: 0x35
    promql_expr_test:
      - {eval_time: 7m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 8m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverDown", severity="critical", job="cache", instance="a", alertstate="firing"}'
            value: 1
      - eval_time: 30m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverDown", severity="critical", job="cache", instance="a", alertstate="firing"}'
            value: 1

  - name: the target is gone
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x4 stale
    promql_expr_test:
      - {eval_time: 14m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 15m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverAbsent", severity="warning", alertstate="firing"}'
            value: 1

  - name: a lost source is one alert, and a short loss none
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_source_up{job="cache", instance="a", source="r:6379"}'
        values: 0 0 1 1 0x20
      - series: 'drover_sources{job="cache", instance="a", state="down"}'
        values: 1 1 0 0 1x20
      - series: 'drover_blind{job="cache", instance="a", kind="stampede"}'
        values: 1 1 0 0 1x20
    promql_expr_test:
      - {eval_time: 6m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 20m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverSourceDown", severity="warning", job="cache", instance="a", source="r:6379", alertstate="firing"}'
            value: 1

  - name: only blindness to stampedes is a warning
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_sources{job="cache", instance="a", state="down"}'
        values: 0x20
      - series: 'drover_blind{job="cache", instance="a", kind="stampede"}'
        values: 1x20
      - series: 'drover_blind{job="cache", instance="a", kind="penetration"}'
        values: 1x20
      - series: 'drover_blind{job="cache", instance="a", kind="hot_key"}'
        values: 0x20
    promql_expr_test:
      - {eval_time: 9m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 10m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverBlind", severity="warning", job="cache", instance="a", kind="stampede", alertstate="firing"}'
            value: 1
          - labels: 'ALERTS{alertname="DroverBlind", severity="info", job="cache", instance="a", kind="penetration", alertstate="firing"}'
            value: 1

  - name: dropped events fire; old drops, a restart and a full history do not
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_dropped_total{job="cache", instance="a", what="events"}'
        values: 70 70 0 0 0 500
      - series: 'drover_dropped_total{job="cache", instance="a", what="incidents"}'
        values: 0+9x5
    promql_expr_test:
      - {eval_time: 4m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 5m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverDroppingEvents", severity="warning", job="cache", instance="a", what="events", alertstate="firing"}'
            value: 1

  - name: kernel drops fire; old ones, a restart and gaps do not
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_capture_dropped_packets_total{job="cache", instance="a", source="eth0:6379"}'
        values: 70 70 0 0 0 500
      - series: 'drover_capture_gaps_total{job="cache", instance="a", source="eth0:6379"}'
        values: 0+9x5
    promql_expr_test:
      - {eval_time: 4m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 5m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverDroppingPackets", severity="warning", job="cache", instance="a", source="eth0:6379", alertstate="firing"}'
            value: 1

  - name: a breaker that opens and closes
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_mitigation_breaker_open{job="cache", instance="a", rule="p:{id}"}'
        values: 0 0 1 0 1 0
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 5m
        expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        exp_samples:
          - labels: '{alertname="DroverBreakerOpen", severity="warning", job="cache", instance="a", rule="p:{id}", alertstate="firing"}'
            value: 4

  - name: failures fire unless they are rare
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_mitigations_total{job="cache", instance="a", action="refresh", result="failed"}'
        values: 0x4 20
      - series: 'drover_mitigations_total{job="cache", instance="a", action="refresh", result="done"}'
        values: 0x5
      - series: 'drover_mitigations_total{job="cache", instance="a", action="spread", result="failed"}'
        values: 0+10x5
      - series: 'drover_mitigations_total{job="cache", instance="a", action="spread", result="done"}'
        values: 0+1000x5
    promql_expr_test:
      - {eval_time: 4m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 5m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverMitigationFailing", severity="warning", job="cache", instance="a", action="refresh", alertstate="firing"}'
            value: 1

  - name: a misrouted origin
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_mitigation_origin_misrouted{job="cache", instance="a", rule="p:{id}"}'
        values: 1 0 1x5
    promql_expr_test:
      - {eval_time: 3m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 4m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverOriginMisrouted", severity="warning", job="cache", instance="a", rule="p:{id}", alertstate="firing"}'
            value: 1

  - name: a stopped action
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_mitigation_stopped_actions{job="cache", instance="a", rule="p:{id}"}'
        values: 0 0 1
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverMitigationStopped", severity="warning", job="cache", instance="a", rule="p:{id}", alertstate="firing"}'
            value: 1

  - name: a reload that failed and was not mended
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", kind="stampede"}'
        values: 0x60
      - series: 'drover_mitigation_reload_failed{job="cache", instance="a"}'
        values: 1 0 1x5
    promql_expr_test:
      - {eval_time: 3m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 4m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverReloadFailed", severity="warning", job="cache", instance="a", alertstate="firing"}'
            value: 1

  - name: a stampede names its cache, as text, and leaves the same pattern of another cache alone
    interval: 1m
    input_series:
      - series: 'drover_mitigation_reload_failed{job="cache", instance="a"}'
        values: 0x30
      - series: 'process_start_time_seconds{job="cache", instance="a"}'
        values: -9000x30
      - series: 'drover_incidents_total{job="cache", instance="a", cache="<a`b>", kind="stampede"}'
        values: 0 0 1x9
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", cache="<a`b>", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ _ 60x9
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", cache="<a`b>", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _ _ 60x9
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 1x11
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 50x11
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 50x11
    promql_expr_test:
      - {eval_time: 1m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStampede", severity="warning", job="cache", instance="a", cache="<a`b>", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 2m
        alertname: DroverStampede
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", cache: "<a`b>", kind: "stampede", pattern: "page:*"}
            exp_annotations:
              summary: Many requests loaded the same key from the origin at once.
              description: '60 origin loads in the cache `\x3ca\x60b\x3e` in the pattern `page:*`.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstampede

  - name: a cache that moves away with its past, and comes back, fires nothing
    interval: 1m
    input_series:
      - series: 'drover_mitigation_reload_failed{job="cache", instance="a"}'
        values: 0x30
      - series: 'process_start_time_seconds{job="cache", instance="a"}'
        values: -9000x30
      - series: 'drover_mitigation_reload_failed{job="cache", instance="b"}'
        values: 0x30
      - series: 'process_start_time_seconds{job="cache", instance="b"}'
        values: -9000x30
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 3x30
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 60x30
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 60x30
      - series: 'drover_incidents_total{job="cache", instance="b", cache="shop", kind="stampede"}'
        values: _x7 0x9 stale
      - series: 'drover_blind{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x6 stale _x9 0x9
    promql_expr_test:
      - {eval_time: 25m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}

  - name: a cache that comes to a consumer with a stampede already counted fires there
    interval: 1m
    input_series:
      - series: 'drover_mitigation_reload_failed{job="cache", instance="a"}'
        values: 0x30
      - series: 'process_start_time_seconds{job="cache", instance="a"}'
        values: -9000x30
      - series: 'drover_mitigation_reload_failed{job="cache", instance="b"}'
        values: 0x30
      - series: 'process_start_time_seconds{job="cache", instance="b"}'
        values: -9000x30
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 3x30
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="a", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 50x30
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="a", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: 50x30
      - series: 'drover_incidents_total{job="cache", instance="b", cache="shop", kind="stampede"}'
        values: _x7 1x9
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="b", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _x7 60x9
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="b", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _x7 60x9
    promql_expr_test:
      - {eval_time: 6m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 7m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStampede", severity="warning", job="cache", instance="b", cache="shop", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1

  - name: so does one that a new consumer has at its first scrape
    interval: 1m
    input_series:
      - series: 'drover_mitigation_reload_failed{job="cache", instance="a"}'
        values: 0x30
      - series: 'process_start_time_seconds{job="cache", instance="a"}'
        values: -9000x30
      - series: 'drover_mitigation_reload_failed{job="cache", instance="b"}'
        values: _x7 0x9
      - series: 'process_start_time_seconds{job="cache", instance="b"}'
        values: _x7 400x9
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_incidents_total{job="cache", instance="b", cache="shop", kind="stampede"}'
        values: _x7 1x9
      - series: 'drover_recent_incident_timestamp_seconds{job="cache", instance="b", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _x7 60x9
      - series: 'drover_recent_incident_origin_loads{job="cache", instance="b", cache="shop", kind="stampede", pattern="page:*", min_severity="warning"}'
        values: _x7 60x9
    promql_expr_test:
      - {eval_time: 6m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 7m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverStampede", severity="warning", job="cache", instance="b", cache="shop", kind="stampede", pattern="page:*", alertstate="firing"}'
            value: 1

  - name: a consumer that holds no cache is down
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="b", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_mitigation_reload_failed{job="cache", instance="a"}'
        values: 0x4 stale
      - series: 'up{job="cache", instance="a"}'
        values: 1x4 0x9
    promql_expr_test:
      - {eval_time: 7m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 8m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverDown", severity="critical", job="cache", instance="a", alertstate="firing"}'
            value: 1

  - name: a source that a forwarder and its consumer both tell of is one alert
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_forward_events_total{job="cache", instance="f", cache="shop"}'
        values: 0x30
      - series: 'drover_source_up{job="cache", instance="f", cache="shop", source="r:6379"}'
        values: 1 0x9
      - series: 'drover_source_up{job="cache", instance="a", cache="shop", source="r:6379"}'
        values: 1 0x9
      - series: 'drover_source_up{job="cache", instance="a", cache="other", source="r:6379"}'
        values: 1x10
    promql_expr_test:
      - {eval_time: 3m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 4m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverSourceDown", severity="warning", job="cache", instance="a", cache="shop", source="r:6379", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 4m
        alertname: DroverSourceDown
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", cache: "shop", source: "r:6379"}
            exp_annotations:
              summary: drover has lost a Redis node or a query log.
              description: '`r:6379` in the cache `shop` is not being watched.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droversourcedown

  - name: a source that only its forwarder tells of
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_forward_events_total{job="cache", instance="f", cache="shop"}'
        values: 0x30
      - series: 'drover_source_up{job="cache", instance="f", cache="shop", source="r:6379"}'
        values: 1 0x9
    promql_expr_test:
      - {eval_time: 3m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 4m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverSourceDown", severity="warning", job="cache", instance="f", cache="shop", source="r:6379", alertstate="firing"}'
            value: 1

  - name: one cache's lost source does not hide another's blindness
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_blind{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 1x30
      - series: 'drover_blind{job="cache", instance="a", cache="other", kind="stampede"}'
        values: 1x30
      - series: 'drover_sources{job="cache", instance="a", cache="other", state="down"}'
        values: 1x30
    promql_expr_test:
      - {eval_time: 9m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 10m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverBlind", severity="warning", job="cache", instance="a", cache="shop", kind="stampede", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 10m
        alertname: DroverBlind
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", cache: "shop", kind: "stampede"}
            exp_annotations:
              summary: Some incidents may go unseen.
              description: 'Incidents of the kind stampede may go unseen in the cache `shop`. The page of a gives the reason and the remedy.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverblind

  - name: a consumer without Kafka is one alert, and a short loss none
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_kafka_up{job="cache", instance="a", role="events", topic="ev"}'
        values: 0 0 1 0x9
      - series: 'drover_source_up{job="cache", instance="a", source="kafka"}'
        values: 0 0 1 0x9
      - series: 'drover_source_up{job="cache", instance="a", cache="shop", source="r:6379"}'
        values: 0 0 1 0x9
      - series: 'drover_forwarder_up{job="cache", instance="a", cache="shop", forwarder="h1"}'
        values: 0 0 1 0x9
    promql_expr_test:
      - {eval_time: 5m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 6m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverKafkaDown", severity="critical", job="cache", instance="a", role="events", topic="ev", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 6m
        alertname: DroverKafkaDown
        exp_alerts:
          - exp_labels: {severity: "critical", job: "cache", instance: "a", role: "events", topic: "ev"}
            exp_annotations:
              summary: drover cannot read events from Kafka.
              description: 'a cannot read the topic ev. Incidents in its caches go unreported.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverkafkadown

  - name: a forwarder without Kafka
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_forward_events_total{job="cache", instance="f", cache="shop"}'
        values: 0x30
      - series: 'drover_kafka_up{job="cache", instance="f", cache="shop", role="events", topic="ev"}'
        values: 1 0x9
    promql_expr_test:
      - {eval_time: 3m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 4m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverKafkaDown", severity="warning", job="cache", instance="f", cache="shop", role="events", topic="ev", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 4m
        alertname: DroverKafkaDown
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "f", cache: "shop", role: "events", topic: "ev"}
            exp_annotations:
              summary: drover cannot reach a Kafka topic.
              description: 'f cannot reach the topic ev, for events in the cache `shop`.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverkafkadown

  - name: the topic for incidents is lost
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_kafka_up{job="cache", instance="a", role="incidents", topic="in"}'
        values: 1 0x9
    promql_expr_test:
      - {eval_time: 3m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 4m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverKafkaDown", severity="warning", job="cache", instance="a", role="incidents", topic="in", alertstate="firing"}'
            value: 1

  - name: a dead forwarder is one alert
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_forward_events_total{job="cache", instance="f", cache="shop"}'
        values: 0 stale
      - series: 'up{job="cache", instance="f"}'
        values: 1 0x9
      - series: 'drover_forwarder_up{job="cache", instance="a", cache="shop", forwarder="h1"}'
        values: 1 0x9
    promql_expr_test:
      - {eval_time: 3m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 4m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverForwarderSilent", severity="warning", job="cache", instance="a", cache="shop", forwarder="h1", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 4m
        alertname: DroverForwarderSilent
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "a", cache: "shop", forwarder: "h1"}
            exp_annotations:
              summary: A forwarder has stopped or fallen silent.
              description: 'The forwarder `h1` in the cache `shop` is not heard from. What it watches may go unseen.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverforwardersilent

  - name: a dead forwarder that no consumer knows
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_forward_events_total{job="cache", instance="f", cache="shop"}'
        values: 0 stale
      - series: 'up{job="cache", instance="f"}'
        values: 1 0x9
    promql_expr_test:
      - {eval_time: 3m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 4m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverForwarderSilent", severity="warning", job="cache", instance="f", cache="shop", alertstate="firing"}'
            value: 1
    alert_rule_test:
      - eval_time: 4m
        alertname: DroverForwarderSilent
        exp_alerts:
          - exp_labels: {severity: "warning", job: "cache", instance: "f", cache: "shop"}
            exp_annotations:
              summary: A forwarder has stopped or fallen silent.
              description: 'The forwarder `f` in the cache `shop` is not heard from. What it watches may go unseen.'
              runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverforwardersilent

  - name: events that never reached Kafka fire; old ones and a restart do not
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_kafka_dropped_total{job="cache", instance="f", cache="shop", role="events", topic="ev"}'
        values: 70 70 0 0 0 500
    promql_expr_test:
      - {eval_time: 4m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 5m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverKafkaDropping", severity="warning", job="cache", instance="f", cache="shop", role="events", topic="ev", alertstate="firing"}'
            value: 1

  - name: skipped messages fire, the first of a reason too; old ones and redeliveries do not
    interval: 1m
    input_series:
      - series: 'drover_incidents_total{job="cache", instance="a", cache="shop", kind="stampede"}'
        values: 0x30
      - series: 'drover_kafka_messages_total{job="cache", instance="a", role="events", topic="ev"}'
        values: 0+9x9
      - series: 'drover_kafka_skipped_messages_total{job="cache", instance="a", role="events", topic="ev", reason="redelivered"}'
        values: _ 1+1x8
      - series: 'drover_kafka_skipped_messages_total{job="cache", instance="a", role="events", topic="ev", reason="foreign"}'
        values: 4x9
      - series: 'drover_kafka_skipped_messages_total{job="cache", instance="a", role="events", topic="ev", reason="corrupt"}'
        values: 0 0 0 2x6
      - series: 'drover_kafka_skipped_messages_total{job="cache", instance="a", role="events", topic="ev", reason="oversized"}'
        values: _ _ _ 1x6
    promql_expr_test:
      - {eval_time: 2m, expr: 'count_over_time(ALERTS{alertstate="firing"}[60m])', exp_samples: []}
      - eval_time: 3m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="DroverKafkaSkipping", severity="warning", job="cache", instance="a", role="events", topic="ev", reason="corrupt", alertstate="firing"}'
            value: 1
          - labels: 'ALERTS{alertname="DroverKafkaSkipping", severity="warning", job="cache", instance="a", role="events", topic="ev", reason="oversized", alertstate="firing"}'
            value: 1
