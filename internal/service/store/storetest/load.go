package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

func racersGetOneGrant(t *testing.T, open Opener) {
	opts := Options()
	opts.Policy.ClockFloor = true
	s := open(t, opts)
	var last api.Token
	for round := range 30 {
		results := make([]lease.Result, 32)
		var racers sync.WaitGroup
		for i := range results {
			racers.Go(func() {
				var err error
				op := Acquire(fmt.Sprint("agent-", round, "-", i), "db")
				if results[i], err = s.Do(t.Context(), store.Request{Namespace: api.DefaultNamespace, Op: op}); err != nil {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		grants := slices.DeleteFunc(results, func(r lease.Result) bool { return r.Outcome == lease.Blocked })
		if len(grants) != 1 || grants[0].Outcome != lease.Done || grants[0].Lease.Token <= last {
			t.Fatalf("round %d: after token %d, got %+v", round, last, grants)
		}
		last = grants[0].Lease.Token
		Do(t, s, &lease.Release{ID: ID(grants[0])})
	}
}

// Fill grants a lease on each of n resources under a folder.
func Fill(tb testing.TB, s store.Store, folder string, n int, ttl time.Duration) {
	tb.Helper()
	const clients = 64
	var all sync.WaitGroup
	for first := range clients {
		all.Go(func() {
			for i := first; i < n; i += clients {
				op := Acquire("filler", fmt.Sprintf("%s/%d", folder, i))
				op.TTL = ttl.Milliseconds()
				r, err := s.Do(context.Background(), store.Request{Namespace: api.DefaultNamespace, Op: op})
				if err != nil || r.Outcome != lease.Done {
					tb.Errorf("filling: %s, %v", r.Outcome, err)
					return
				}
			}
		})
	}
	all.Wait()
}

// SweepAll sweeps until there is nothing more to do.
func SweepAll(tb testing.TB, s store.Store) lease.Result {
	tb.Helper()
	for {
		if r := Do(tb, s, &lease.Sweep{}); !r.More {
			return r
		}
	}
}

// RetentionLoad is how many distinct resources a test of retention leases.
func RetentionLoad() int {
	if testing.Short() {
		return 2000
	}
	return 100_000
}

// OutliveRetention lets every lease lapse, and then leave the record.
func OutliveRetention(tb testing.TB, s store.Store, clock *Clock) {
	tb.Helper()
	for range 2 {
		clock.Advance(8 * 24 * time.Hour)
		SweepAll(tb, s)
	}
}

func countListed(t *testing.T, s store.Store) (count int) {
	for op := (&lease.List{Limit: 77}); ; {
		r := Do(t, s, op)
		if count, op.From = count+len(r.Leases), r.Next; !r.More {
			return count
		}
	}
}

func workIsDoneInBatches(t *testing.T, open Opener) {
	const n = 1500
	var clock Clock
	opts := Options()
	opts.Clock = clock.Now
	s := open(t, opts)
	Fill(t, s, "src", n, time.Minute)
	if r := Do(t, s, Acquire("B", "src")); r.Outcome != lease.Blocked || len(r.Leases) != 16 {
		t.Fatalf("got %s with %d leases, want blocked with 16", r.Outcome, len(r.Leases))
	}
	clock.Advance(time.Minute)
	if listed := countListed(t, s); listed != n {
		t.Fatalf("listed %d of %d lapsed leases", listed, n)
	}

	lapsed, tries := 0, 0
	for outcome := lease.Again; outcome != lease.Done; tries++ {
		r := Do(t, s, Acquire("B", "src"))
		if outcome = r.Outcome; outcome != lease.Again && outcome != lease.Done {
			t.Fatalf("got %s", outcome)
		}
		lapsed += len(slices.DeleteFunc(r.Appended, func(e *lease.Event) bool { return e.Type != api.EventExpire }))
	}
	if lapsed != n || tries < 10 {
		t.Fatalf("lapsed %d of %d leases in %d operations", lapsed, n, tries)
	}
	if listed := countListed(t, s); listed != 1 {
		t.Fatalf("listed %d leases, want only the one that superseded the rest", listed)
	}
}

func refusalsAreFolded(t *testing.T, open Opener) {
	opts := Options()
	opts.Policy.MaxEvents = 1000
	s := open(t, opts)
	db := Resources("db")[0]
	stale := ID(Do(t, s, Acquire("A", "db")))
	Do(t, s, &lease.Release{ID: stale, Note: "the incident"})
	const flood = 1024
	for i := range flood {
		Do(t, s, &lease.Check{Token: stale.Token, Resource: db})
		Do(t, s, &lease.Check{Token: api.Token(100 + i), Holder: fmt.Sprint(i), Resource: Resources(fmt.Sprint("db/", i))[0]})
	}
	other := ID(Do(t, s, Acquire("B", "docs")))
	Do(t, s, &lease.Release{ID: other})
	if r := Do(t, s, &lease.Renew{ID: other}); len(r.Appended) != 1 {
		t.Errorf("after the flood, another holder's refusal left %d events", len(r.Appended))
	}
	SweepAll(t, s)
	var counted int64
	events := Do(t, s, &lease.Events{Resource: db, Limit: 1000}).Events
	for _, e := range events[2:] {
		counted += max(1, e.Count)
	}
	if events[0].Type != api.EventGrant || len(events) > 100 || counted != 2*flood {
		t.Errorf("%d events, from a %s, stand for %d refusals", len(events), events[0].Type, counted)
	}
	if previous := Do(t, s, Acquire("C", "db")).Leases; len(previous) != 1 || previous[0].Note != "the incident" {
		t.Errorf("the next holder came after %+v", previous)
	}
}

func largestLease(t *testing.T, open Opener) {
	var clock Clock
	opts := Options()
	opts.Clock = clock.Now
	s := open(t, opts)
	names := make([]string, 256)
	for i := range names {
		names[i] = fmt.Sprint(i) + strings.Repeat("/Ünï", 15)
	}
	op := Acquire("A", strings.Join(names, ","))
	op.Purpose = strings.Repeat("\x00'\"\n", api.MaxTextBytes/4)
	granted := Do(t, s, op)
	released := Do(t, s, &lease.Release{ID: ID(granted)})
	if !slices.Equal(released.Lease.Resources, op.Resources) || released.Lease.Purpose != op.Purpose {
		t.Fatal("the lease came back changed")
	}
	clock.Advance(8 * 24 * time.Hour)
	if r := SweepAll(t, s); r.Header.Events != 0 || r.Header.Dropped != granted.Lease.Token {
		t.Fatalf("after retention, the header is %+v", r.Header)
	}
}

func namespacesAreApart(t *testing.T, open Opener) {
	opts := Options()
	opts.MaxNamespaces = 2
	s := open(t, opts)
	in := func(namespace string, op lease.Op) (lease.Result, error) {
		return s.Do(t.Context(), store.Request{Namespace: namespace, Op: op})
	}
	for _, namespace := range []string{"a", "b"} {
		if r, err := in("only-looked-at", &lease.List{Limit: 1}); err != nil || len(r.Leases) != 0 {
			t.Fatalf("listing a namespace that does not exist: %v, %v", r.Leases, err)
		}
		if r, err := in("only-looked-at", &lease.Check{Token: 1, Resource: Resources("db")[0]}); err != nil || r.Outcome != lease.Fenced || r.Header.Events != 0 {
			t.Fatalf("a check in a namespace that does not exist: %+v, %v", r, err)
		}
		if r, err := in(namespace, Acquire("A", "db")); err != nil || r.Outcome != lease.Done || r.Lease.Token != 1 {
			t.Fatalf("in %s: %+v, %v", namespace, r, err)
		}
	}
	if _, err := in("c", Acquire("A", "db")); !errors.Is(err, store.ErrTooManyNamespaces) {
		t.Fatalf("a third namespace: %v", err)
	}
	if names, err := s.Namespaces(t.Context()); err != nil || !slices.Equal(names, []string{"a", "b"}) {
		t.Fatalf("namespaces: %v, %v", names, err)
	}
}

// Benchmark times an acquire and a release, each durable, beside few and many
// live leases.
func Benchmark(b *testing.B, open Opener) {
	for _, live := range []int{0, 10_000, 100_000} {
		opts := Options()
		opts.Policy.ClockFloor = true
		s := sync.OnceValue(func() store.Store {
			s := open(b, opts)
			Fill(b, s, "live", live, time.Hour)
			return s
		})
		for _, clients := range []int{1, 64} {
			b.Run(fmt.Sprintf("live=%d/clients=%d", live, clients), func(b *testing.B) {
				s := s()
				b.ReportAllocs()
				b.ResetTimer()
				var all sync.WaitGroup
				for client := range clients {
					all.Go(func() {
						op := Acquire("bench", fmt.Sprint("bench/", client))
						for i := client; i < b.N; i += clients {
							Do(b, s, &lease.Release{ID: ID(Do(b, s, op))})
						}
					})
				}
				all.Wait()
			})
		}
	}
}
