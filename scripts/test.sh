#!/bin/sh
# Runs every test, and ends with a line that names the suites it had to skip.
set -u
cd "$(dirname "$0")/.." || exit 1

LEASEFENCE_TEST_SKIP_LOG=$(mktemp)
export LEASEFENCE_TEST_SKIP_LOG
trap 'rm -f "$LEASEFENCE_TEST_SKIP_LOG"' EXIT

# Cached results would not know that a program has been installed since.
# Many suites mostly wait for real programs, so four run at once. make lint runs go vet.
go test -p 4 -vet=off -count=1 -timeout 30m "$@" ./...
status=$?

if [ -s "$LEASEFENCE_TEST_SKIP_LOG" ]; then
	echo "Skipped suites: $(sort -u "$LEASEFENCE_TEST_SKIP_LOG" | paste -sd ';' - | sed 's/;/; /g'). scripts/install-test-programs.sh installs every program."
else
	echo "Skipped suites: none."
fi
exit "$status"
