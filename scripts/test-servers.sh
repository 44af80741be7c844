#!/usr/bin/env bash
# Runs the live tests on Redis 8 and Valkey 9, which it installs from conda-forge into .tools/.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
# program:version:build tags
for server in redis-server:8.8:hotkeys valkey-server:9.1:valkey; do
	IFS=: read -r program version tags <<<"$server"
	prefix=$PWD/.tools/$program-$version
	if [[ ! -x $prefix/bin/$program ]]; then
		if ! command -v micromamba >/dev/null; then
			echo "Install micromamba and put it on PATH (with Homebrew: brew install micromamba)." >&2
			echo "It is needed to fetch $program $version from conda-forge." >&2
			exit 1
		fi
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$program=$version"
	fi
	"$prefix/bin/$program" --version
	export DROVER_TEST_REDIS=$prefix/bin/$program
	"${GO:-go}" test -race -count=1 -tags "$tags" ./collector/command ./collector/live || status=1
	"${GO:-go}" test -race -count=1 -tags "$tags" -run '^Test(Live|WithoutMonitor)' ./internal/acceptance || status=1
done
exit $status
