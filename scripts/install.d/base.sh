# shellcheck shell=sh
# The servers, linters and shells that the suites share. It sorts first.

debian_packages git make curl jq redis-server postgresql pgbouncer mariadb-server chromium fonts-dejavu-core \
	prometheus systemd shellcheck lua-check etcd-server bash-completion zsh fish
command -v python3 >/dev/null || debian_packages python3
command -v npm >/dev/null || debian_packages nodejs npm

go_program migrate github.com/golang-migrate/migrate/v4/cmd/migrate@v4.20.1 postgres
go_program goose github.com/pressly/goose/v3/cmd/goose@v3.28.0 \
	no_azuresql,no_mssql,no_clickhouse,no_mysql,no_sqlite3,no_libsql,no_vertica,no_ydb

conda_program golangci-lint golangci-lint=2.12.2
conda_program ruff ruff
conda_program mypy mypy
conda_program valkey-server valkey-server
conda_program docker-compose docker-compose
conda_program kustomize kustomize
conda_program kube-apiserver kubernetes-server

npm ci --prefix scripts/node --no-audit --no-fund
