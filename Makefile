GO       ?= go
FUZZTIME ?= 10s
SOAK     ?= 30m
VERSION  ?= $(shell git describe --tags --dirty 2>/dev/null | sed 's/^v//')
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null)

stamp   := github.com/prometheus/common/version
ldflags  = -s -w \
	-X $(stamp).Version=$(VERSION) \
	-X $(stamp).Revision=$(REVISION) \
	-X $(stamp).Branch=$(shell git rev-parse --abbrev-ref HEAD 2>/dev/null) \
	-X $(stamp).BuildDate=$(shell git log -1 --format=%cI 2>/dev/null)

# The acceptance tests play traffic in real time, so they get the cores to themselves.
acceptance := ./internal/acceptance
# A detector, and each of the simulator's scenarios, runs on one goroutine, so the race detector would only make them ten times slower.
serial     := ./detector/... ./internal/sim
units       = $$($(GO) list ./... | grep -v -e /internal/acceptance -e /internal/sim -e /detector)

.PHONY: build cross dist dashboards test test-full test-deploy test-servers lint bench fuzz soak tools help

build: ## Build ./drover, without cgo
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '$(ldflags)' -o drover ./cmd/drover

cross: ## Check that drover builds for linux/arm64, macOS and Windows, without cgo
	for target in linux/arm64 darwin/arm64 windows/amd64; do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} $(GO) build -o /dev/null ./cmd/drover || exit; \
	done

dist: ## Write the release archives to dist/, with goreleaser from conda-forge; publishes nothing
	scripts/with-deploy-tools.sh goreleaser release --snapshot --clean --config deploy/goreleaser.yml

test: tools ## Run the tests, on real servers and with the race detector
	$(GO) test $(serial)
	$(GO) test -race $(units)
	$(GO) test -race $(acceptance)

test-full: tools test-deploy ## Run the tests, the long matrices and test-deploy
	$(GO) test -tags full $(serial)
	$(GO) test -race -tags full -timeout 60m $(units)
	$(GO) test -race -tags full -timeout 60m $(acceptance)

test-deploy: tools ## Check deploy/ with helm, docker-compose and goreleaser, from conda-forge
	scripts/with-deploy-tools.sh $(GO) test -count=1 -tags deploy ./deploy

test-servers: tools ## Run the live tests on Redis 8 and Valkey 9, from conda-forge
	GO=$(GO) scripts/test-servers.sh

lint: ## Check all code and tests
	GO=$(GO) scripts/golangci-lint.sh run ./...
	$(GO) vet -tags full,soak,hotkeys,valkey,deploy ./...
	CGO_ENABLED=0 $(GO) build ./...

bench: ## Measure drover beside its peers
	@scripts/install-tools.sh bench
	$(GO) run ./internal/bench

fuzz: ## Run each fuzzer for FUZZTIME
	GO=$(GO) scripts/fuzz.sh $(FUZZTIME)

soak: tools ## Run drover for SOAK through restarts, failovers and other upsets
	$(GO) test -tags soak -count 1 -timeout 0 -v ./internal/soak -soak $(SOAK)

dashboards: ## Write dashboards/*.json from internal/dashboards
	$(GO) generate ./internal/dashboards

tools: ## Install the servers and tools that the tests lack
	@scripts/install-tools.sh

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
