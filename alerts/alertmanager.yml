# Routes drover's alerts. Replace the two placeholder webhooks with your own receivers; see docs/alerts.md.
route:
  receiver: chat
  group_by: [alertname, severity, job, instance, cache]
  # Long enough for an avalanche to arrive along with its stampedes.
  group_wait: 10s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      receiver: on-call
      repeat_interval: 4h
    - matchers: ['severity="info"']
      receiver: nobody

inhibit_rules:
  # The loss of a whole cache explains the stampedes that follow. One that does not page silences no page.
  - source_matchers: ['alertname="DroverAvalanche"', 'scope=""', 'severity="critical"']
    target_matchers: ['alertname="DroverStampede"']
    equal: [job, instance, cache]
  - source_matchers: ['alertname="DroverAvalanche"', 'scope=""']
    target_matchers: ['alertname="DroverStampede"', 'severity="warning"']
    equal: [job, instance, cache]
  # An incident that grew is told once.
  - source_matchers: ['alertname=~"Drover.+"', 'severity="critical"']
    target_matchers: ['severity="warning"']
    equal: [alertname, job, instance, cache, pattern, scope]

# A webhook gets each alert's description, which ends in the link to drover's page. Other receivers need it in their
# text, as in: '{{ range .Alerts }}{{ .Annotations.description }} {{ end }}'
# Names that end in .invalid never resolve.
receivers:
  - name: on-call
    webhook_configs:
      - url: http://on-call.invalid/
  - name: chat
    webhook_configs:
      - url: http://chat.invalid/
  - name: nobody
