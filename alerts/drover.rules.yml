# Alerts for drover, for Prometheus 2.42 or later. docs/alerts.md explains them.
# A link to drover's page is looked up for the text alone, so that it is no part of an alert's identity.
groups:
  - name: drover-incidents
    rules:
      # Incidents that began or went on in the last five minutes. Either the pattern's time advanced, or its
      # series appeared: it has fewer samples than a counter that is in every scrape. What was there
      # at the first scrape is neither. The alerts must follow in this group, to fire in the same evaluation.
      # A named cache may come to a consumer with an incident already counted. So its series is also new
      # if it has fewer samples than one of the whole process, or if the process itself is new.
      - record: pattern:drover_recent_incident_origin_loads:new5m
        expr: |
          drover_recent_incident_origin_loads and ignoring (key, query, fix) (
              drover_recent_incident_timestamp_seconds > min_over_time(drover_recent_incident_timestamp_seconds[5m])
            or
              count_over_time(drover_recent_incident_timestamp_seconds[5m])
              < ignoring (pattern, min_severity) group_left ()
              count_over_time(drover_incidents_total[5m])
            or
              count_over_time(drover_recent_incident_timestamp_seconds{cache!=""}[5m])
              < on (job, instance) group_left ()
              max by (job, instance) (count_over_time(drover_mitigation_reload_failed[5m]))
            or
              drover_recent_incident_timestamp_seconds{cache!=""}
              and on (job, instance) time() - process_start_time_seconds < 300
          )

      # An empty label is left out of the alert, so that it stays the same alert when the key changes.
      - alert: DroverStampede
        expr: |
          pattern:drover_recent_incident_origin_loads:new5m{kind="stampede", min_severity="critical"}
        keep_firing_for: 10m
        labels: {severity: critical, min_severity: "", key: "", query: "", fix: ""}
        annotations: &stampede
          summary: Many requests loaded the same key from the origin at once.
          description: &incident |-
            {{- /* Keys come from strangers: they get no way out of their quotes, and no markup. */ -}}
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            {{ if eq $labels.kind "hot_key" }}Heavy traffic{{ else }}{{ printf "%.0f" $value }} origin loads{{ end }}
            {{- with $labels.cache }} in the cache {{ template "code" . }}{{ end }}
            {{- with $labels.key }} for the key {{ template "code" . }}{{ end }}
            {{- with $labels.pattern }} in the pattern {{ template "code" . }}{{ end }}
            {{- with $labels.query }} by the query {{ template "code" . }}{{ end }}.
            {{- with $labels.fix }} First fix: {{ . }}.{{ end }}
            {{- range printf "drover_page_info{job=%q,instance=%q}" $labels.job $labels.instance | query }} See {{ .Labels.url }}incidents?
            {{- with $labels.cache }}cache={{ urlquery . }}&{{ end }}
            {{- if and $labels.pattern (ne $labels.kind "avalanche") }}pattern={{ urlquery $labels.pattern }}&{{ end }}kind={{ $labels.kind }}{{ end }}
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstampede

      - alert: DroverStampede
        expr: |
          pattern:drover_recent_incident_origin_loads:new5m{kind="stampede", min_severity="warning"}
          unless ignoring (min_severity, key, query, fix)
          pattern:drover_recent_incident_origin_loads:new5m{kind="stampede", min_severity="critical"}
        keep_firing_for: 10m
        labels: {severity: warning, min_severity: "", key: "", query: "", fix: ""}
        annotations: *stampede

      - alert: DroverSynchronizedExpiry
        expr: |
          pattern:drover_recent_incident_origin_loads:new5m{kind="synchronized_expiry", min_severity="critical"}
        keep_firing_for: 10m
        labels: {severity: critical, min_severity: "", key: "", query: "", fix: ""}
        annotations: &synchronized_expiry
          summary: Many keys expired together and were loaded again.
          description: *incident
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droversynchronizedexpiry

      - alert: DroverSynchronizedExpiry
        expr: |
          pattern:drover_recent_incident_origin_loads:new5m{kind="synchronized_expiry", min_severity="warning"}
          unless ignoring (min_severity, key, query, fix)
          pattern:drover_recent_incident_origin_loads:new5m{kind="synchronized_expiry", min_severity="critical"}
        keep_firing_for: 10m
        labels: {severity: warning, min_severity: "", key: "", query: "", fix: ""}
        annotations: *synchronized_expiry

      - alert: DroverPenetration
        expr: |
          pattern:drover_recent_incident_origin_loads:new5m{kind="penetration", min_severity="critical"}
        keep_firing_for: 10m
        labels: {severity: critical, min_severity: "", key: "", query: "", fix: ""}
        annotations: &penetration
          summary: Requests for ids that do not exist pass the cache.
          description: *incident
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverpenetration

      - alert: DroverPenetration
        expr: |
          pattern:drover_recent_incident_origin_loads:new5m{kind="penetration", min_severity="warning"}
          unless ignoring (min_severity, key, query, fix)
          pattern:drover_recent_incident_origin_loads:new5m{kind="penetration", min_severity="critical"}
        keep_firing_for: 10m
        labels: {severity: warning, min_severity: "", key: "", query: "", fix: ""}
        annotations: *penetration

      # An avalanche in only some patterns gets a scope, so that it inhibits no stampede in another.
      - record: pattern:drover_recent_avalanche_origin_loads:new5m
        expr: |
          label_replace(
            pattern:drover_recent_incident_origin_loads:new5m{kind="avalanche"}
            and on (job, instance, cache, pattern) drover_last_incident_info{kind="avalanche", cause=~"invalidation|unknown"},
            "scope", "patterns", "", ""
          )
          or ignoring (scope) pattern:drover_recent_incident_origin_loads:new5m{kind="avalanche"}

      # An avalanche is one alert for each scope, whichever pattern is reloaded most.
      - alert: DroverAvalanche
        expr: |
          topk without (pattern, key, query, fix) (1, pattern:drover_recent_avalanche_origin_loads:new5m{kind="avalanche", min_severity="critical"})
        keep_firing_for: 10m
        labels: {severity: critical, min_severity: "", key: "", query: "", fix: "", pattern: ""}
        annotations: &avalanche
          summary: Many cached keys were lost or made stale, and are being loaded again.
          description: *incident
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droveravalanche

      - alert: DroverAvalanche
        expr: |
          topk without (pattern, key, query, fix) (1, pattern:drover_recent_avalanche_origin_loads:new5m{kind="avalanche", min_severity="warning"})
          unless ignoring (pattern, min_severity, key, query, fix)
          pattern:drover_recent_avalanche_origin_loads:new5m{kind="avalanche", min_severity="critical"}
        keep_firing_for: 10m
        labels: {severity: warning, min_severity: "", key: "", query: "", fix: "", pattern: ""}
        annotations: *avalanche

      - alert: DroverHotKey
        expr: |
          pattern:drover_recent_incident_origin_loads:new5m{kind="hot_key", min_severity="warning"}
        keep_firing_for: 10m
        labels: {severity: warning, min_severity: "", key: "", query: "", fix: ""}
        annotations:
          summary: One key takes a large share of the traffic.
          description: *incident
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverhotkey

      # What is standing is in no metric that the other alerts read.
      - alert: DroverStanding
        expr: |
          drover_standing_incidents > 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: info}
        annotations:
          summary: A hot key or a flow of absent ids is part of the ordinary day.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            Standing conditions of the kind {{ $labels.kind }}{{ with $labels.cache }} in the cache {{ template "code" . }}{{ end }}: {{ printf "%.0f" $value }}. The page of {{ $labels.instance }} lists them.
            {{- range printf "drover_page_info{job=%q,instance=%q}" $labels.job $labels.instance | query }} See {{ .Labels.url }}{{ end }}
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstanding

      - alert: DroverLargeIncidentForecast
        expr: |
          topk without (key) (1, drover_forecast_expected_loads >= 500 and drover_forecast_due_seconds < 900)
        keep_firing_for: 10m
        labels: {severity: warning, key: ""}
        annotations:
          summary: A large incident is due within 15 minutes.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            About {{ printf "%.0f" $value }} origin loads are expected
            {{- with $labels.cache }} in the cache {{ template "code" . }}{{ end }}
            {{- with $labels.key }} for the key {{ template "code" . }}{{ end }} in the pattern {{ template "code" $labels.pattern }}. First fix:
            {{- if eq $labels.kind "stampede" }} prewarm{{ else }} ttl_jitter{{ end }}.
            {{- range printf "drover_page_info{job=%q,instance=%q}" $labels.job $labels.instance | query }} See {{ .Labels.url }}{{ end }}
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverlargeincidentforecast

  - name: drover-health
    rules:
      # A target is drover if it has served drover's metrics, whatever its job is called. A consumer that
      # holds no cache counts no incidents. Forwarders have an alert of their own.
      - alert: DroverDown
        expr: |
          up == 0 and on (job, instance) (last_over_time(drover_incidents_total{kind="stampede"}[1d]) or last_over_time(drover_mitigation_reload_failed[1d]))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: drover cannot be scraped.
          description: |-
            {{ $labels.instance }} does not answer. Incidents go unreported, and mitigation may have stopped.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverdown

      - alert: DroverAbsent
        expr: |
          absent(drover_incidents_total)
          unless on () (up == 0 and on (job, instance) (last_over_time(drover_incidents_total{kind="stampede"}[1d]) or last_over_time(drover_mitigation_reload_failed[1d])))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus scrapes no drover.
          description: |-
            No target serves the metrics of drover, so no incident can raise an alert.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverabsent

      # A forwarder and its consumer both tell of a source. The consumer's word counts, while it has one.
      - alert: DroverSourceDown
        expr: |
          (drover_source_up == 0 unless on (job, instance) (drover_forward_events_total or drover_kafka_up{role="events"} == 0))
          or on (cache) (drover_source_up == 0 and on (job, instance) drover_forward_events_total)
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: drover has lost a Redis node or a query log.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            {{ with $labels.cache }}{{ template "code" $labels.source }} in the cache {{ template "code" . }}{{ else }}{{ $labels.source }}{{ end }} is not being watched.
            {{- range printf "drover_page_info{job=%q,instance=%q}" $labels.job $labels.instance | query }} See {{ .Labels.url }}{{ end }}
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droversourcedown

      - alert: DroverBlind
        expr: |
          drover_blind{kind="stampede"} == 1
          unless ignoring (kind, state) drover_sources{state="down"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some incidents may go unseen.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            Incidents of the kind {{ $labels.kind }} may go unseen{{ with $labels.cache }} in the cache {{ template "code" . }}{{ end }}. The page of {{ $labels.instance }} gives the reason and the remedy.
            {{- range printf "drover_page_info{job=%q,instance=%q}" $labels.job $labels.instance | query }} See {{ .Labels.url }}{{ end }}
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverblind

      # Running without keyspace notifications is a fair choice, so these blind spots notify nobody.
      - alert: DroverBlind
        expr: |
          drover_blind{kind!="stampede"} == 1
          unless ignoring (kind, state) drover_sources{state="down"} > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Some incidents may go unseen.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            Incidents of the kind {{ $labels.kind }} may go unseen{{ with $labels.cache }} in the cache {{ template "code" . }}{{ end }}. The page of {{ $labels.instance }} gives the reason and the remedy.
            {{- range printf "drover_page_info{job=%q,instance=%q}" $labels.job $labels.instance | query }} See {{ .Labels.url }}{{ end }}
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverblind

      - alert: DroverDroppingEvents
        expr: |
          increase(drover_dropped_total{what="events"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: drover loses some of the traffic.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            About {{ printf "%.0f" $value }} events{{ with $labels.cache }} in the cache {{ template "code" . }}{{ end }} were dropped in 10 minutes. Counts are too low, and incidents may be missed.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverdroppingevents

      # A forwarder's drops are told by its consumer, so that they fire once.
      - alert: DroverDroppingPackets
        expr: |
          increase(drover_capture_dropped_packets_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The kernel drops packets before drover reads them.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            About {{ printf "%.0f" $value }} packets on {{ template "code" $labels.source }}{{ with $labels.cache }} in the cache {{ template "code" . }}{{ end }} were dropped from the capture in 10 minutes. Redis and its clients lost nothing, but counts are too low.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverdroppingpackets

      - alert: DroverStorageDown
        expr: |
          drover_storage_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: drover cannot write its history to disk.
          description: |-
            {{ $labels.instance }} goes on watching, but a restart would lose its latest incidents and what it has learned.
            {{- range printf "drover_page_info{job=%q,instance=%q}" $labels.job $labels.instance | query }} See {{ .Labels.url }}{{ end }}
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverstoragedown

  - name: drover-kafka
    rules:
      # A consumer without its events is as good as down.
      - alert: DroverKafkaDown
        expr: |
          drover_kafka_up{role="events"} == 0 unless on (job, instance) drover_forward_events_total
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: drover cannot read events from Kafka.
          description: |-
            {{ $labels.instance }} cannot read the topic {{ $labels.topic }}. Incidents in its caches go unreported.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverkafkadown

      - alert: DroverKafkaDown
        expr: |
          drover_kafka_up{role!="events"} == 0
          or (drover_kafka_up == 0 and on (job, instance) drover_forward_events_total)
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: drover cannot reach a Kafka topic.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            {{ $labels.instance }} cannot reach the topic {{ $labels.topic }}, for {{ $labels.role }}{{ with $labels.cache }} in the cache {{ template "code" . }}{{ end }}.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverkafkadown

      # A consumer knows only the forwarders that it has heard, so one that cannot be scraped counts as well.
      - alert: DroverForwarderSilent
        expr: |
          (drover_forwarder_up == 0 unless on (job, instance) drover_kafka_up{role="events"} == 0)
          or on (cache) (last_over_time(drover_forward_events_total[1d]) and on (job, instance) up == 0)
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: A forwarder has stopped or fallen silent.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            The forwarder {{ template "code" (or $labels.forwarder $labels.instance) }}{{ with $labels.cache }} in the cache {{ template "code" . }}{{ end }} is not heard from. What it watches may go unseen.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverforwardersilent

      - alert: DroverKafkaDropping
        expr: |
          increase(drover_kafka_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: drover drops what it should write to Kafka.
          description: |-
            {{- define "code" }}`{{ . | reReplaceAll "`" `\x60` | reReplaceAll "<" `\x3c` | reReplaceAll ">" `\x3e` }}`{{ end -}}
            About {{ printf "%.0f" $value }} {{ $labels.role }}{{ with $labels.cache }} in the cache {{ template "code" . }}{{ end }} did not reach the topic {{ $labels.topic }} in 10 minutes.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverkafkadropping

      # A redelivery loses nothing. The series of a reason may begin with its first message, which increase() does not count.
      - alert: DroverKafkaSkipping
        expr: |
          increase(drover_kafka_skipped_messages_total{reason!="redelivered"}[10m]) > 0
          or (
            drover_kafka_skipped_messages_total{reason!="redelivered"} > 0
            and count_over_time(drover_kafka_skipped_messages_total[10m])
            < ignoring (reason) group_left () count_over_time(drover_kafka_messages_total[10m])
          )
        labels: {severity: warning}
        annotations:
          summary: drover skips messages that it cannot use.
          description: |-
            About {{ printf "%.0f" $value }} messages of the topic {{ $labels.topic }} were skipped in 10 minutes. Reason: {{ $labels.reason }}.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverkafkaskipping

  - name: drover-mitigation
    rules:
      # A breaker lets a load through every few seconds, so it may look closed at a scrape.
      - alert: DroverBreakerOpen
        expr: |
          max_over_time(drover_mitigation_breaker_open[5m]) == 1
        labels: {severity: warning}
        annotations:
          summary: An origin fails, and drover is giving it a rest.
          description: |-
            The breaker of the rule `{{ $labels.rule }}` has opened. While it is open, drover loads nothing for that rule.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverbreakeropen

      - alert: DroverMitigationFailing
        expr: |
          increase(drover_mitigations_total{result="failed"}[10m]) >= 5
          > ignoring (result) increase(drover_mitigations_total{result="done"}[10m]) / 10
        labels: {severity: warning}
        annotations:
          summary: Mitigations fail.
          description: |-
            The action {{ $labels.action }} failed about {{ printf "%.0f" $value }} times in 10 minutes.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#drovermitigationfailing

      - alert: DroverOriginMisrouted
        expr: |
          drover_mitigation_origin_misrouted == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An origin does not find ids that are cached.
          description: |-
            The origin of the rule `{{ $labels.rule }}` seems to be the wrong one. No null markers are written for it.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droveroriginmisrouted

      - alert: DroverMitigationStopped
        expr: |
          drover_mitigation_stopped_actions > 0
        labels: {severity: warning}
        annotations:
          summary: drover gave up an action that had no effect.
          description: |-
            The rule `{{ $labels.rule }}` no longer protects its keys in full. The log says which action stopped, and why.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#drovermitigationstopped

      - alert: DroverReloadFailed
        expr: |
          drover_mitigation_reload_failed == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The mitigation rules could not be reloaded.
          description: |-
            {{ $labels.instance }} goes on with its older rules. The log names the mistake.
          runbook_url: https://github.com/drover/drover/blob/main/docs/runbooks.md#droverreloadfailed
