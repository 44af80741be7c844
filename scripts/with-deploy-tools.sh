#!/usr/bin/env bash
# Runs a command with helm, docker-compose and goreleaser, which it installs from conda-forge into .tools/.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(kubernetes-helm=4.2 docker-compose=5.5 goreleaser=2.11)
prefix=$PWD/.tools/deploy-$(printf '%s\n' "${packages[@]#*=}" | paste -sd- -)

if [[ ! -x $prefix/bin/helm || ! -x $prefix/bin/docker-compose || ! -x $prefix/bin/goreleaser ]]; then
	if command -v micromamba >/dev/null; then
		rm -rf "$prefix" # what an interrupted install left
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
	elif ! hash helm docker-compose goreleaser 2>/dev/null; then
		echo "Install micromamba and put it on PATH (with Homebrew: brew install micromamba)." >&2
		echo "It is needed to fetch ${packages[*]} from conda-forge." >&2
		echo "Or put helm, docker-compose and goreleaser on PATH yourself." >&2
		exit 1
	fi
fi

PATH=$prefix/bin:$PATH exec "$@"
