redis:
  addrsFrom: {secret: redis}
mitigate: off
config: |
  null_markers:
    values: [!!binary gAROLg==]
