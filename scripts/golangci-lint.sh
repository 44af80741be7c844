#!/usr/bin/env bash
# Runs golangci-lint: the one on PATH if it reads our configuration (v2), or else a pinned one,
# which is built into .tools/ on first use.
set -euo pipefail

version=v2.12.2
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools

# Cached findings hold the paths of the checkout that made them. Another checkout that reused them
# would look for their nolint comments in files that may be gone, so each has its own cache.
export GOLANGCI_LINT_CACHE=${GOLANGCI_LINT_CACHE:-$tools/lint-cache}

if command -v golangci-lint >/dev/null && golangci-lint fmt --help &>/dev/null; then
	exec golangci-lint "$@" # only v2 has fmt; some builds print no version number
fi

dir=$tools/golangci-lint-$version
if [[ ! -x $dir/golangci-lint ]]; then
	echo "Building golangci-lint $version into .tools/" >&2
	GOBIN=$dir "${GO:-go}" install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$version"
fi
exec "$dir/golangci-lint" "$@"
