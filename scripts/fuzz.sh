#!/bin/sh
# Runs every fuzz target for the time $1.
set -eu
cd "$(dirname "$0")/.."

git grep -oE '^func Fuzz[A-Za-z]+' -- '*_test.go' | while IFS=': ' read -r file _ target; do
	go test "./$(dirname "$file")" -run '^$' -fuzz "^$target\$" -fuzztime "$1" -fuzzminimizetime 50x
done
