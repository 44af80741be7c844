#!/usr/bin/env bash
# Installs the servers and tools that the tests need and PATH lacks. Without apt it names them.
# With the argument "bench" it adds the programs that the benchmarks compare drover with.
set -euo pipefail

# program:Debian package
needs=(
	make:make
	git:git
	redis-server:redis-server
	promtool:prometheus
	amtool:prometheus-alertmanager
	chromium:chromium
	mawk:mawk
	kcat:kcat
	initdb:postgresql
	mariadb-install-db:mariadb-server
)
if [[ $(uname) == Linux ]]; then
	needs+=(gcc:build-essential) # for the race detector
	needs+=(systemd-analyze:systemd)
	needs+=(ip:iproute2 nft:nftables) # for a capture behind NAT, in namespaces of the test's own
fi
if [[ ${1:-} == bench ]]; then
	needs+=(pgbadger:pgbadger pt-query-digest:percona-toolkit)
fi

# Debian keeps these programs off a user's PATH. The tests look there too.
for dir in /usr/sbin /usr/lib/postgresql/*/bin; do
	PATH+=:$dir
done

programs=() packages=()
for need in "${needs[@]}"; do
	if ! command -v "${need%%:*}" >/dev/null; then
		programs+=("${need%%:*}")
		packages+=("${need#*:}")
	fi
done
if ((${#programs[@]} == 0)); then
	exit 0
fi

if ! command -v apt-get >/dev/null; then
	echo "The tests need these programs on PATH: ${programs[*]}" >&2
	echo "Install them and try again. With Homebrew: brew install redis prometheus mawk kcat postgresql mariadb" >&2
	exit 1
fi

as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
	if ! command -v sudo >/dev/null; then
		echo "The tests need ${programs[*]}. As root, run: apt-get install ${packages[*]}" >&2
		exit 1
	fi
	as_root=(sudo "${as_root[@]}")
fi

echo "Installing ${packages[*]} with apt" >&2
"${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying the lists at hand" >&2

fresh=()
for package in "${packages[@]}"; do
	dpkg -s "$package" &>/dev/null || fresh+=("$package")
done

# Debian starts a package's service on install, and at every boot. The tests start their own
# servers, so forbid the first for now (unless the machine has its own policy) and undo the second.
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
	trap '"${as_root[@]}" rm -f "$policy"' EXIT
	printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" tee "$policy" >/dev/null
	"${as_root[@]}" chmod +x "$policy"
fi
"${as_root[@]}" apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=120 "${packages[@]}"

for service in "${fresh[@]/mariadb-server/mariadb}"; do
	if [[ -d /run/systemd/system && -e /lib/systemd/system/$service.service ]]; then
		"${as_root[@]}" systemctl disable --now "$service"
	elif [[ -e /etc/init.d/$service ]]; then
		"${as_root[@]}" update-rc.d "$service" disable
	fi
done
