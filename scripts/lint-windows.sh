#!/bin/sh
# Checks that every package compiles for Windows, which has no release archive.
set -eu
cd "$(dirname "$0")/.."

CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -gcflags='all=-N -l -dwarf=false' ./...
