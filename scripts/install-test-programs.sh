#!/bin/sh
# Installs every program that the tests and the linters use, on Debian or Ubuntu,
# or only the parts of scripts/install.d that are named. What has no system
# package goes into $LEASEFENCE_TEST_TOOLS/bin, which the Makefile puts on PATH.
set -eu
cd "$(dirname "$0")/.."

tools=${LEASEFENCE_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/leasefence/tools}
mkdir -p "$tools/bin"
PATH=$tools/bin:$PATH

# debian_packages NAME... installs those that are missing.
debian_packages() {
	missing=
	for package in "$@"; do
		dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	[ -n "${updated:-}" ] || $sudo apt-get update -qq
	updated=yes
	# shellcheck disable=SC2086 # a list of names
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends $missing
}

# go_program NAME MODULE@VERSION [TAGS] builds a program unless that version is there.
go_program() {
	go version -m "$tools/bin/$1" 2>/dev/null | grep -q "^.mod.*${2#*@}" ||
		GOBIN=$tools/bin go install -tags "${3:-}" "$2"
}

# conda_program PROGRAM PACKAGE... takes one from conda-forge unless it is on PATH.
conda_program() {
	program=$1
	shift
	command -v "$program" >/dev/null && return
	if ! command -v micromamba >/dev/null; then
		echo "$0: install $* so that $program is on PATH, or install micromamba and run this again" >&2
		exit 1
	fi
	rm -rf "${tools:?}/$program"
	micromamba create -q -y -p "$tools/$program" -c conda-forge "$@"
	ln -sf "$tools/$program/bin/$program" "$tools/bin/$program"
}

for part in scripts/install.d/*.sh; do
	case " $* " in
	"  " | *" $(basename "$part" .sh) "*)
		# shellcheck source=/dev/null
		. "./$part"
		;;
	esac
done
