# From the repository's root: goreleaser release --clean --config deploy/goreleaser.yml
version: 2
project_name: drover

builds:
  - main: ./cmd/drover
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    mod_timestamp: "{{ .CommitTimestamp }}"
    ldflags:
      - -s -w
      - -X github.com/prometheus/common/version.Version={{ .Version }}
      - -X github.com/prometheus/common/version.Revision={{ .FullCommit }}
      - -X github.com/prometheus/common/version.Branch={{ .Branch }}
      - -X github.com/prometheus/common/version.BuildDate={{ .CommitDate }}

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    wrap_in_directory: true
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - CONTRIBUTING.md
      - docs/*
      - alerts/drover.rules.yml
      - alerts/alertmanager.yml
      - dashboards/*.json
      - deploy/systemd/*

checksum:
  name_template: checksums.txt

release:
  draft: true
  github: {owner: drover, name: drover}
