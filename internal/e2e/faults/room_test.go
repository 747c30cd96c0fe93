package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

func fillRedis(tr *trial) func() {
	redis := tr.onRedis(testredis.Durable...)
	return func() {
		redis.Do("config", "set", "maxmemory", 1)
		for _, s := range tr.servers {
			tr.awaitRefusal(s)
		}
		redis.Do("config", "set", "maxmemory", 0)
	}
}

// fillDisk strikes twice: the server lives through one full disk, and is killed
// during the next, with its writes half done.
func fillDisk(tr *trial) func() {
	disk := testkit.SmallDisk(tr.T, 128<<20)
	tr.serve(1, "--data", filepath.Join(disk, "data"))
	s, filler := tr.servers[0], filepath.Join(disk, "filler")
	bulk, err := client.New(client.Config{URLs: []string{"http://" + s.addr}, Namespace: "bulk", RetryFor: -1, Timeout: hangAfter})
	must(tr.T, err)
	// The store sets room aside for its log, which the load alone would take
	// minutes to use up.
	large := api.AcquireRequest{Holder: "bulk", TTLMs: 100}
	for i := range 100 {
		large.Resources = append(large.Resources, fmt.Sprint(i, strings.Repeat("x", 1000)))
	}
	fill := func() {
		before := s.refusals.Load()
		testkit.Eventually(tr, "a refusal that names the full disk", func() bool {
			tr.takeAllRoom(filler)
			grant, err := bulk.Acquire(tr.Context(), large)
			if err == nil {
				_, err = bulk.Release(tr.Context(), api.ReleaseRequest{LeaseID: grant.LeaseID})
			}
			return isRefusal(err) && strings.Contains(err.Error(), "is full") && s.refusals.Load() > before
		})
	}
	return func() {
		fill()
		must(tr.T, os.Remove(filler))
		tr.awaitGrants()
		fill()
		tr.withoutServers(func() { must(tr.T, os.Remove(filler)) })
	}
}

// takeAllRoom grows a file until its disk is full.
func (tr *trial) takeAllRoom(path string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(tr.T, err)
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	if _ = file.Close(); !errors.Is(err, syscall.ENOSPC) {
		tr.Fatal(err)
	}
}
