#!/bin/sh
# Runs the service's concurrent code under the race detector, which needs a C compiler.
# The HTTP tests drive the queue, the sweepers and both stores.
# Optimising would take longer than the tests do.
set -eu
cd "$(dirname "$0")/.."

CGO_ENABLED=1 go test -race -gcflags='all=-N -l -dwarf=false' -vet=off -count=1 -timeout 15m "$@" ./internal/service/httpapi \
	-run 'Wait|Pool|Crowd|Deadlock|Shared|Lapses|Revoke|Stream|Stop|Limit'
