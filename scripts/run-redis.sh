#!/bin/sh
# Runs the leasefence binary $1 on a durable Redis of its own, and stops both together.
set -eu
cd "$(dirname "$0")/.."

redis=$(command -v redis-server || command -v valkey-server) || {
	echo "$0: install redis-server 7.0 or newer, or valkey-server" >&2
	exit 1
}
port=${REDIS_PORT:-7434}
mkdir -p .data/redis
chmod 700 .data/redis
: >.data/redis/log

"$redis" --bind 127.0.0.1 --port "$port" --dir .data/redis --logfile log \
	--appendonly yes --appendfsync always --maxmemory-policy noeviction --save '' &
redis_pid=$!
service_pid=
stop() {
	for pid in $service_pid $redis_pid; do
		kill "$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	done
}
trap stop EXIT
trap 'exit 130' INT TERM

# Another Redis may have the port, and the service must not take that for ours.
until grep -q 'Ready to accept connections' .data/redis/log; do
	if ! kill -0 "$redis_pid" 2>/dev/null; then
		cat .data/redis/log >&2
		echo "$0: Redis did not start; REDIS_PORT chooses another port" >&2
		exit 1
	fi
	sleep 0.1
done

"$1" serve --redis "redis://127.0.0.1:$port" &
service_pid=$!
wait "$service_pid"
