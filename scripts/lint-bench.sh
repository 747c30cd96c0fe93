#!/bin/sh
# Lints and tests the benchmark, which is a module of its own and runs only on Linux.
set -eu
cd "$(dirname "$0")/../bench"

GOOS=linux go vet ./...
go mod tidy -diff
GOOS=linux golangci-lint run --config ../.golangci.yml ./...
if [ "$(go env GOOS)" = linux ]; then
	go test ./...
fi
