package redis

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

func TestAGroupEndsAsItsOperationsWouldOneByOne(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			g, opts := storetest.NewGenerator(seed)
			s := connect(t, Config{URL: testredis.Start(t).URL()}, opts)
			single, grouped := newNamespace("single"), newNamespace("grouped")
			for _, ns := range []*namespace{single, grouped} {
				s.apply(t.Context(), ns, []*call{{req: store.Request{Op: &lease.Sweep{}}}})
			}
			for step := range 250 {
				g.PassTime()
				var alone, group []*call
				for range 1 + g.IntN(16) {
					c := &call{req: g.Request()}
					if s.apply(t.Context(), single, []*call{c}); c.err != nil {
						t.Fatalf("step %d, %#v: %v", step, c.req.Op, c.err)
					}
					if err := g.Record(c.req.Op, &c.result); err != nil {
						t.Fatalf("step %d, %#v: %v", step, c.req.Op, err)
					}
					alone, group = append(alone, c), append(group, &call{req: c.req})
				}
				s.apply(t.Context(), grouped, group)
				wantSameResults(t, step, alone, group)
			}
		})
	}
}

// wantSameResults allows for the header, which a script reports once, at its end.
func wantSameResults(t *testing.T, step int, alone, group []*call) {
	t.Helper()
	for i, c := range group {
		want := alone[i].result
		if i < len(group)-1 {
			want.Header = c.result.Header
		}
		if c.err != nil || !cmp.Equal(want, c.result, cmpopts.EquateEmpty()) {
			t.Fatalf("step %d, %#v: %v (-alone +grouped):\n%s", step, c.req.Op, c.err, cmp.Diff(want, c.result, cmpopts.EquateEmpty()))
		}
	}
}

func TestAFullRedisTakesTheReleaseInAGroupWithAnAcquire(t *testing.T) {
	server := testredis.Start(t)
	s, ns := connect(t, Config{URL: server.URL()}, storetest.Options()), newNamespace("full")
	first := &call{req: store.Request{Op: storetest.Acquire("A", "a")}}
	if s.apply(t.Context(), ns, []*call{first}); first.err != nil {
		t.Fatal(first.err)
	}
	server.Do("config", "set", "maxmemory", "1")
	acquire := &call{req: store.Request{Op: storetest.Acquire("B", "b")}}
	release := &call{req: store.Request{Op: &lease.Release{ID: storetest.ID(first.result)}}}
	s.apply(t.Context(), ns, []*call{acquire, release})
	wantError(t, acquire.err, "OOM")
	if r := release.result; release.err != nil || r.Outcome != lease.Done || r.Header.Held != 0 {
		t.Fatalf("the release was %s, %v, and left %d held", r.Outcome, release.err, r.Header.Held)
	}
}

func TestAnUnhurriedCallGoesWithTheNextOrElseAlone(t *testing.T) {
	l, patient, first, second := new(outbox), &call{ctx: t.Context()}, &call{ctx: t.Context()}, &call{ctx: t.Context()}
	l.join(first)
	sent := l.hurry()
	l.join(patient)
	if next := l.next(); !slices.Equal(sent, []*call{first}) || len(next) != 0 {
		t.Fatalf("groups of %d and %d went, want only the call in a hurry", len(sent), len(next))
	}
	l.join(second)
	if group := l.hurry(); !slices.Equal(group, []*call{patient, second}) {
		t.Fatalf("a group of %d went, want both calls in order", len(group))
	}

	s := connect(t, Config{URL: testredis.Start(t).URL()}, storetest.Options())
	r, err := s.Do(t.Context(), store.Request{Namespace: "quiet", Op: storetest.Acquire("A", "a"), Unhurried: true})
	if err != nil || r.Outcome != lease.Done {
		t.Fatalf("alone it was %s, %v", r.Outcome, err)
	}
}
