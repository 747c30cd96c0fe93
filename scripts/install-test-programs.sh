#!/bin/sh
# Installs every program that the tests and the linters use, on Debian or Ubuntu.
# What has no system package goes into $LEASEFENCE_TEST_TOOLS/bin, which the
# Makefile puts on PATH.
set -eu
cd "$(dirname "$0")/.."

tools=${LEASEFENCE_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/leasefence/tools}
mkdir -p "$tools/bin"
PATH=$tools/bin:$PATH

packages="git make curl jq redis-server postgresql pgbouncer mariadb-server chromium fonts-dejavu-core
	prometheus systemd shellcheck lua-check etcd-server bash-completion zsh fish"
command -v python3 >/dev/null || packages="$packages python3"
command -v npm >/dev/null || packages="$packages nodejs npm"

missing=
for package in $packages; do
	dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
if [ -n "$missing" ]; then
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo apt-get update -qq
	# shellcheck disable=SC2086 # a list of names
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi

# go_program NAME MODULE@VERSION [TAGS] builds a program unless that version is there.
go_program() {
	go version -m "$tools/bin/$1" 2>/dev/null | grep -q "^.mod.*${2#*@}" ||
		GOBIN=$tools/bin go install -tags "${3:-}" "$2"
}
go_program golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
go_program migrate github.com/golang-migrate/migrate/v4/cmd/migrate@v4.20.1 postgres
go_program goose github.com/pressly/goose/v3/cmd/goose@v3.28.0 \
	no_azuresql,no_mssql,no_clickhouse,no_mysql,no_sqlite3,no_libsql,no_vertica,no_ydb

# conda_program PROGRAM PACKAGE takes one from conda-forge unless it is on PATH.
conda_program() {
	command -v "$1" >/dev/null && return
	if ! command -v micromamba >/dev/null; then
		echo "$0: install $2 so that $1 is on PATH, or install micromamba and run this again" >&2
		exit 1
	fi
	rm -rf "${tools:?}/$1"
	micromamba create -q -y -p "$tools/$1" -c conda-forge "$2"
	ln -sf "$tools/$1/bin/$1" "$tools/bin/$1"
}
conda_program ruff ruff
conda_program mypy mypy
conda_program valkey-server valkey-server
conda_program docker-compose docker-compose
conda_program kustomize kustomize
conda_program kube-apiserver kubernetes-server

npm ci --prefix examples --no-audit --no-fund
