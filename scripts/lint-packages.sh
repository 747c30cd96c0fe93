#!/bin/sh
# Lints and type-checks the Python and TypeScript packages.
set -eu
cd "$(dirname "$0")/../api"

for program in ruff mypy typescript/node_modules/.bin/tsc typescript/node_modules/.bin/eslint; do
	if ! command -v "$program" >/dev/null; then
		echo "$0: $program is missing; run scripts/install-test-programs.sh" >&2
		exit 1
	fi
done

cd python
ruff check .
ruff check ../../scripts/*.py --config pyproject.toml --target-version py311
ruff format --check . ../../scripts/*.py --config pyproject.toml
mypy --strict leasefence ../../scripts/*.py

cd ../typescript
node_modules/.bin/tsc --noEmit
node_modules/.bin/eslint --max-warnings 0
