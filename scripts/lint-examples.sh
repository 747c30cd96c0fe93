#!/bin/sh
# Lints and type-checks the example harnesses.
set -eu
cd "$(dirname "$0")/../examples"

for program in ruff mypy node_modules/.bin/tsc node_modules/.bin/biome; do
	if ! command -v "$program" >/dev/null; then
		echo "$0: $program is missing; run scripts/install-test-programs.sh" >&2
		exit 1
	fi
done

ruff check python
ruff format --check python
mypy --strict python
node_modules/.bin/tsc --noEmit
node_modules/.bin/biome check --error-on-warnings
