package redis

import (
	"context"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// onTheClock has the clock floor on, and a clock that only the test moves.
func onTheClock() (store.Options, *storetest.Clock) {
	opts, clock := storetest.FixtureOptions()
	opts.Policy.ClockFloor = true
	return opts, clock
}

// restart loses all since the last SAVE, unless there is an append-only file.
func restart(server *testredis.Server) {
	server.Process.Kill()
	server.Launch()
}

func wantReset(t *testing.T, s *Store, granted lease.Result) {
	t.Helper()
	if r := storetest.Do(t, s, &lease.Renew{ID: storetest.ID(granted)}); r.Outcome != lease.Fenced || r.Refusal.Reason != api.ReasonReset {
		t.Fatalf("the renewal of %s's lease was %s %s, want it fenced as reset", granted.Lease.Holder, r.Outcome, r.Refusal.Reason)
	}
}

// sweepOnce reconnects after a restart, and lets the store see the interruption.
func sweepOnce(t *testing.T, s *Store) {
	t.Helper()
	testkit.Eventually(t, "a sweep", func() bool { return attempt(s, &lease.Sweep{}) == nil })
}

// afterALoss returns a lease that outlived the loss of its release, the store
// that saw that release, and a store that did not and has met the interruption first.
func afterALoss(t *testing.T, server *testredis.Server, opts store.Options, clock *storetest.Clock) (revived lease.Result, witness, newcomer *Store) {
	t.Helper()
	witness = connect(t, Config{URL: server.URL()}, opts)
	revived = storetest.Do(t, witness, storetest.Acquire("A", "db"))
	server.Do("save")
	storetest.Do(t, witness, &lease.Release{ID: storetest.ID(revived)})
	restart(server)
	clock.Advance(time.Millisecond)
	newcomer = connect(t, Config{URL: server.URL()}, opts)
	sweepOnce(t, newcomer)
	return revived, witness, newcomer
}

func TestALossIsFoundByAServerThatMissedTheInterruption(t *testing.T) {
	opts, clock := onTheClock()
	server := testredis.Start(t)
	revived, witness, newcomer := afterALoss(t, server, opts, clock)
	clock.Advance(time.Millisecond)
	later := storetest.Do(t, newcomer, storetest.Acquire("B", "docs"))
	for range 3 {
		server.Do("save")
		restart(server)
		sweepOnce(t, newcomer)
	}

	sweepOnce(t, witness)
	wantReset(t, newcomer, revived)
	if r := storetest.Do(t, newcomer, &lease.Renew{ID: storetest.ID(later)}); r.Outcome != lease.Done {
		t.Fatalf("the renewal of a lease from after the loss was %s", r.Outcome)
	}
}

func TestALeaseThatLapsedBeforeALossWasFoundDoesNotResume(t *testing.T) {
	opts, clock := onTheClock()
	revived, witness, newcomer := afterALoss(t, testredis.Start(t), opts, clock)
	clock.Advance(time.Duration(revived.Lease.TTL+1) * time.Millisecond)
	sweepOnce(t, newcomer)

	sweepOnce(t, witness)
	wantReset(t, newcomer, revived)
}

func TestMissedInterruptionsThatLostNothingEndNoLease(t *testing.T) {
	opts, _ := onTheClock()
	server := testredis.Start(t, testredis.Durable...)
	absent, present := connect(t, Config{URL: server.URL()}, opts), connect(t, Config{URL: server.URL()}, opts)
	sweepOnce(t, absent)
	restart(server)
	sweepOnce(t, absent)
	granted := storetest.Do(t, absent, storetest.Acquire("A", "db"))
	for range 2 {
		restart(server)
		sweepOnce(t, present)
	}

	sweepOnce(t, absent)
	if r := storetest.Do(t, absent, &lease.Renew{ID: storetest.ID(granted)}); r.Outcome != lease.Done {
		t.Fatalf("the renewal was %s %s", r.Outcome, r.Refusal.Reason)
	}
}

// isPaused makes one attempt at a grant.
func isPaused(t *testing.T, s *Store) bool {
	t.Helper()
	s.namespaces.Clear()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	req := store.Request{Namespace: api.DefaultNamespace, Op: storetest.Acquire("B", "probe")}
	r, err := s.attempt(ctx, req)
	if err != nil {
		t.Fatal(err)
	}
	return r.Outcome == paused
}

func TestThePauseOutlastsAClockThatWentBackAtARestart(t *testing.T) {
	opts, clock := onTheClock()
	server := testredis.Start(t)
	before := storetest.Do(t, connect(t, Config{URL: server.URL()}, opts), storetest.Acquire("A", "db"))
	server.Do("flushall")
	clock.Advance(-900 * time.Millisecond)

	s := connect(t, Config{URL: server.URL(), Pause: time.Second}, opts)
	for range 2 {
		if !isPaused(t, s) {
			t.Fatal("a grant was made during the pause")
		}
		clock.Advance(500 * time.Millisecond)
	}
	if after := storetest.Do(t, s, storetest.Acquire("B", "db")); after.Lease.Token <= before.Lease.Token {
		t.Fatalf("token %d came after %d", after.Lease.Token, before.Lease.Token)
	}
}

func TestAClockSetBackDuringThePauseDoesNotProlongIt(t *testing.T) {
	opts, clock := onTheClock()
	s := connect(t, Config{URL: testredis.Start(t).URL(), Pause: time.Second}, opts)
	for _, step := range []time.Duration{-time.Hour, time.Second} {
		if !isPaused(t, s) {
			t.Fatal("a grant was made during the pause")
		}
		clock.Advance(step)
	}
	if isPaused(t, s) {
		t.Fatal("grants are still paused")
	}
}

func TestASlowClockAtARestartStopsGrantsAndRevivesNoLease(t *testing.T) {
	opts, clock := onTheClock()
	server := testredis.Start(t, testredis.Durable...)
	s := connect(t, Config{URL: server.URL()}, opts)
	granted := storetest.Do(t, s, storetest.Acquire("A", "db"))
	restart(server)
	// To a server that allows less than no skew, any clock is too slow.
	strict, err := Open(t.Context(), Config{URL: server.URL(), MaxSkew: -time.Second}, opts)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = strict.Close() }()
	wantError(t, strict.Ready(t.Context()), "set the clocks")
	wantError(t, attempt(strict, storetest.Acquire("B", "docs")), "set the clocks")

	// Setting the clock shows that the deadline had passed at the interruption.
	clock.Advance(time.Duration(granted.Lease.TTL+1) * time.Millisecond)
	sweepOnce(t, s)
	wantReset(t, s, granted)
}
