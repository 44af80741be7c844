#!/usr/bin/env bash
# Runs every fuzzer in turn, each for the given time: go test takes only one at once.
set -euo pipefail

fuzztime=${1:?usage: fuzz.sh DURATION}
go=${GO:-go}

fuzzers=$("$go" test -list '^Fuzz' ./... |
	awk '/^Fuzz/ { names[n++] = $1 } /^ok/ { for (i = 0; i < n; i++) print $2, names[i]; n = 0 }')
while read -r package name; do
	echo "== $package $name"
	"$go" test -run '^$' -fuzz "^$name\$" -fuzztime "$fuzztime" "$package" </dev/null
done <<<"$fuzzers"
