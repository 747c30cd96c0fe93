#!/bin/sh
# Lints and type-checks the source in every language.
set -eu
cd "$(dirname "$0")/.."

# golangci-lint's cache is keyed by content but holds paths, so one shared with another
# checkout reports that checkout's files, which no exclusion or nolint comment matches.
export GOLANGCI_LINT_CACHE="$PWD/.tools/lint-cache"

go build ./...
go vet ./...
go mod tidy -diff
golangci-lint run ./...

git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

# Lua is checked as Redis gets it, since a script's files share their locals.
lua=$(mktemp -d)
trap 'rm -rf "$lua"' EXIT
LEASEFENCE_TEST_LUA_DIR=$lua go test -count=1 -run '^TestEveryScriptCompiles$' ./internal/service/store/redis
luacheck --config .luacheckrc --quiet "$lua"/*.lua

for script in scripts/lint-*.sh; do
	"$script"
done
