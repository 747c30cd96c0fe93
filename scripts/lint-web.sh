#!/bin/sh
# Lints and type-checks the web page.
set -eu
cd "$(dirname "$0")/.."
tools=$PWD/scripts/node/node_modules/.bin

for program in tsc biome; do
	if [ ! -x "$tools/$program" ]; then
		echo "$0: $program is missing; run scripts/install-test-programs.sh" >&2
		exit 1
	fi
done

(cd scripts/node && "$tools/biome" check --error-on-warnings)

cd internal/service/httpapi/web
"$tools/tsc" --checkJs --strict --project .
"$tools/biome" check --error-on-warnings
