version: "2"

run:
  tests: true
  build-tags: [full, soak, deploy]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - godox
    - gosec
    - intrange
    - misspell
    - mnd
    - nilerr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Imports run one way: cmd -> app -> detector -> sketch and collector, and app -> outputs -> report.
    depguard:
      rules:
        sketch:
          files: ["**/sketch/**"]
          allow: [github.com/drover/drover/sketch]
          list-mode: lax
          deny:
            - pkg: github.com/drover/drover
              desc: sketch knows nothing of the rest of drover
        report:
          files: ["**/report/**"]
          allow: [github.com/drover/drover/report]
          list-mode: lax
          deny:
            - pkg: github.com/drover/drover
              desc: report is a leaf
        judges:
          files: ["**/detector/internal/**"]
          allow:
            - github.com/drover/drover/detector/internal/eventtime
            - github.com/drover/drover/detector/internal/fate
            - github.com/drover/drover/detector/internal/model
            - github.com/drover/drover/detector/internal/incident
            - github.com/drover/drover/detector/internal/judge
            - github.com/drover/drover/detector/internal/normal
            - github.com/drover/drover/detector/internal/stored
          list-mode: lax
          deny:
            - pkg: github.com/drover/drover/detector/internal
              desc: no kind knows of another, or of sqlmatch; what they share belongs in model
        sources:
          files: ["**/collector/**"]
          deny:
            - pkg: github.com/drover/drover/detector
              desc: sources produce events and know nothing of verdicts
        sources-internal:
          files: ["**/collector/**", "!$test"]
          deny:
            - pkg: github.com/drover/drover/internal
              desc: sources lie below the program's wiring and outputs
        detector:
          files: ["**/detector/**", "!$test"]
          deny:
            - pkg: github.com/drover/drover/internal
              desc: the detector lies below the program's wiring and outputs
            - pkg: github.com/drover/drover/collector/
              desc: the detector takes events, whatever their source
            - pkg: github.com/redis/go-redis
              desc: the detector does no I/O
            - pkg: net/http
              desc: the detector does no I/O
            - pkg: os$
              desc: the detector does no I/O
        engine:
          files: ["**/internal/exporter/**", "**/internal/render/**", "**/internal/mask/**", "**/internal/mitigate/**", "**/internal/origin/**"]
          deny:
            - pkg: github.com/drover/drover/detector$
              desc: outputs read the report, never the detector
        outputs:
          files: ["**/internal/exporter/**", "**/internal/render/**", "!$test"]
          deny:
            - pkg: github.com/drover/drover/internal/app
              desc: app wires the outputs, never the reverse
            - pkg: github.com/drover/drover/collector/
              desc: outputs read the report, not a source
        mitigate: # it shares drover's own spelling and the null markers with the readers
          files: ["**/internal/mitigate/**", "!$test"]
          deny:
            - pkg: github.com/drover/drover/internal/app
              desc: app wires the outputs, never the reverse
            - pkg: github.com/drover/drover/collector/live
              desc: outputs read the detector's snapshots, not a source
            - pkg: github.com/drover/drover/collector/querylog
              desc: outputs read the detector's snapshots, not a source
        cmd:
          files: ["**/cmd/drover/**", "!$test"]
          deny:
            - pkg: github.com/drover/drover/collector
              desc: cmd holds flags, signals and exit codes; wiring belongs in app
            - pkg: github.com/drover/drover/detector
              desc: cmd holds flags, signals and exit codes; wiring belongs in app
            - pkg: github.com/drover/drover/sketch
              desc: cmd holds flags, signals and exit codes; wiring belongs in app
        flags:
          files: ["**/collector/**", "**/detector/**", "**/sketch/**", "**/internal/**"]
          deny:
            - pkg: github.com/alecthomas/kong
              desc: flags belong in cmd
        test-support:
          files: ["!$test", "!**/internal/testenv/**"]
          deny:
            - pkg: github.com/drover/drover/internal/testenv
              desc: only tests may use it
    exhaustive: # a new kind or operation must be handled wherever the others are
      ignore-enum-types: (report\.(Cause|Defence)|packetKind|mitigate\.form)$ # of these, each switch has a use for only some
      default-signifies-exhaustive: true
    mnd: # only in detector/internal: a tuning number has a name and a reason
      ignored-numbers: ["2"]
    gocritic:
      disabled-checks: [ifElseChain]
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # hashes and counters change width on purpose
        - G204 # the programs that are run are the user's choice
        - G304 # so are the files that are read
        - G404 # jitter and test traffic need no secret randomness
        - G602 # cannot follow a bounds check
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [common-false-positives, std-error-handling]
    rules:
      - path: _test\.go
        linters: [gosec, mnd]
      - path-except: detector/internal/
        linters: [mnd]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/drover/drover]
