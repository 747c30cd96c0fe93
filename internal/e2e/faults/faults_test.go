package faults

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

func killEmbedded(tr *trial) func() {
	tr.serve(1, "--data", tr.TempDir())
	return func() { tr.withoutServers(func() {}) }
}

func restoreEmbedded(tr *trial) func() {
	data := filepath.Join(tr.TempDir(), "data")
	tr.serve(1, "--data", data)
	return func() {
		backup, err := tr.servers[0].client.Load().Backup(tr.Context())
		must(tr.T, err)
		tr.awaitGrants()
		tr.withoutServers(func() {
			aside := filepath.Join(tr.TempDir(), "backup")
			must(tr.T, os.Rename(backup.Path, aside))
			must(tr.T, os.RemoveAll(data))
			must(tr.T, os.Rename(aside, data))
		})
	}
}

func (tr *trial) onRedis(args ...string) *testredis.Server {
	redis := testredis.Start(tr.T, args...)
	tr.serve(3, "--redis", redis.URL())
	return redis
}

func killServer(tr *trial) func() {
	tr.onRedis(testredis.Durable...)
	return func() {
		s := tr.servers[tr.rand.IntN(len(tr.servers))]
		s.kill()
		tr.pause()
		s.launch()
	}
}

// killRedis strikes twice: an outage that requests can wait out, and a longer one.
func killRedis(tr *trial) func() {
	redis := tr.onRedis(testredis.Durable...)
	return func() {
		redis.Process.Kill()
		redis.Launch()
		tr.awaitGrants()
		redis.Process.Kill()
		tr.awaitRefusal(tr.servers...)
		redis.Launch()
	}
}

// freezeRedis is a Redis too slow to answer, which then runs the requests that
// the servers have given up on.
func freezeRedis(tr *trial) func() {
	redis := tr.onRedis(testredis.Durable...)
	return func() {
		thaw := redis.Freeze()
		tr.awaitRefusal(tr.servers...)
		thaw()
	}
}

func flushScripts(tr *trial) func() {
	redis := tr.onRedis(testredis.Durable...)
	return func() {
		for range 3 {
			redis.Do("script", "flush")
			tr.awaitGrants()
		}
	}
}

// dropReplies loses those of Redis to a server, then those of a server to its clients.
func dropReplies(tr *trial) func() {
	redis := testredis.Start(tr.T, testredis.Durable...)
	behind := newLink(tr.T, redis.Addr)
	tr.serve(1, "--redis", "redis://"+behind.Listen)
	tr.serve(2, "--redis", redis.URL())
	before := newLink(tr.T, tr.servers[1].addr)
	tr.servers[1].reachAt(before.Listen)
	return func() {
		behind.dropReplies(func() { tr.awaitRefusal(tr.servers[0]) })
		tr.awaitGrants()
		before.dropReplies(tr.pause)
	}
}

// lossOfData prepares a loss on one Redis, and returns what brings it about.
type lossOfData func(*trial, *testredis.Server) (lose func())

func flushAll(_ *trial, redis *testredis.Server) func() {
	return func() { redis.Do("flushall") }
}

func cutAOF(tr *trial, redis *testredis.Server) func() {
	files, _ := filepath.Glob(filepath.Join(redis.Dir, "appendonlydir", "*.incr.aof"))
	if len(files) != 1 {
		tr.Fatalf("want one append-only file, found %q", files)
	}
	info, err := os.Stat(files[0])
	must(tr.T, err)
	return func() {
		redis.Process.Kill()
		must(tr.T, os.Truncate(files[0], info.Size()+tr.rand.Int64N(1000)))
		redis.Launch()
	}
}

func restoreSnapshot(_ *trial, redis *testredis.Server) func() {
	redis.Do("save")
	return func() {
		redis.Process.Kill()
		redis.Launch()
	}
}

// appendOnly keeps one file, which only grows.
var appendOnly = slices.Concat(testredis.Durable, []string{"--auto-aof-rewrite-percentage", "0"})

// witnessed is the loss while the servers run on.
func (prepare lossOfData) witnessed(args ...string) func(*trial) func() {
	return func(tr *trial) func() {
		redis := tr.onRedis(args...)
		return func() {
			lose := prepare(tr, redis)
			tr.awaitGrants()
			lose()
		}
	}
}

// forgotten is the loss while every server restarts, which leaves only the clock.
func (prepare lossOfData) forgotten(args ...string) func(*trial) func() {
	return func(tr *trial) func() {
		redis := tr.onRedis(args...)
		return func() {
			lose := prepare(tr, redis)
			tr.awaitGrants()
			tr.withoutServers(lose)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
