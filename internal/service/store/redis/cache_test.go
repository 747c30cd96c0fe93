package redis

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// A script remembers nothing between calls, so it says what the library should.
func TestTheLibrarySeesWhatScriptsWroteBetweenItsCalls(t *testing.T) {
	g, opts := storetest.NewGenerator(7)
	mixed := connect(t, Config{URL: testredis.Start(t).URL()}, opts)
	scripts := connect(t, Config{URL: testredis.Start(t, "--rename-command", "fcall", "").URL()}, opts)
	node, err := mixed.primary(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	first, second := newNamespace("default"), newNamespace("default")
	for step := range 800 {
		if g.IntN(5) == 0 {
			g.PassTime()
		}
		mixed.originOf(node).hasLibrary.Store(g.IntN(3) > 0)
		req := g.Request()
		want, got := []*call{{req: req}}, []*call{{req: req}}
		if scripts.apply(t.Context(), first, want); want[0].err != nil {
			t.Fatalf("step %d, %#v: %v", step, req.Op, want[0].err)
		}
		mixed.apply(t.Context(), second, got)
		wantSameResults(t, step, want, got)
		if err := g.Record(req.Op, &got[0].result); err != nil {
			t.Fatalf("step %d, %#v: %v", step, req.Op, err)
		}
	}
}

// A renewal records no event and moves no counter.
func TestTheLibrarySeesARenewalByAScript(t *testing.T) {
	opts, clock := storetest.FixtureOptions()
	s := connect(t, Config{URL: testredis.Start(t).URL()}, opts)
	node, err := s.primary(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	op := storetest.Acquire("A", "db")
	granted := storetest.Do(t, s, op)
	s.originOf(node).hasLibrary.Store(false)
	storetest.Do(t, s, &lease.Renew{ID: storetest.ID(granted), TTL: 3 * op.TTL})
	s.originOf(node).hasLibrary.Store(true)
	clock.Advance(2 * time.Duration(op.TTL) * time.Millisecond)
	if r := storetest.Do(t, s, storetest.Acquire("B", "db")); r.Outcome != lease.Blocked {
		t.Fatalf("a rival's acquire was %s", r.Outcome)
	}
}

func TestTheLibraryForgetsAGrantThatItFailedToStore(t *testing.T) {
	server := testredis.Start(t, strings.Fields("--user hosted on nopass ~* &* +@all")...)
	s := connect(t, Config{URL: "redis://hosted:x@" + server.Addr}, storetest.Options())
	if how := runsAs(t, s, server); how != "function" {
		t.Fatalf("the rules ran as a %s", how)
	}
	server.Do("acl", "setuser", "hosted", "-hset")
	if _, err := s.Do(t.Context(), store.Request{Namespace: api.DefaultNamespace, Op: storetest.Acquire("A", "db")}); err == nil {
		t.Fatal("a grant was made that could not be stored")
	}
	server.Do("acl", "setuser", "hosted", "+hset")
	if r := storetest.Do(t, s, storetest.Acquire("B", "db")); r.Outcome != lease.Done || r.Header.Held != 1 {
		t.Fatalf("the next acquire was %s, and left %d held", r.Outcome, r.Header.Held)
	}
}

func TestWhatTheLibraryRemembersIsBounded(t *testing.T) {
	server := testredis.Start(t)
	s := connect(t, Config{URL: server.URL()}, storetest.Options())
	const leases, bytesEach = 2000, 4000
	for i := range leases {
		op := storetest.Acquire("A", fmt.Sprint("db/", i))
		op.Purpose = fmt.Sprintf("%0*d", bytesEach, i)
		storetest.Do(t, s, op)
	}
	used, err := strconv.Atoi(server.Client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory_vm_functions"))
	if err != nil || used > leases*bytesEach/2 {
		t.Fatalf("the library takes %d bytes after %d of purposes: %v", used, leases*bytesEach, err)
	}
}
