package timeline

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/embedded"
)

// world is a real store on a clock of its own, so that the events are those
// that the rules record.
type world struct {
	t      *testing.T
	store  store.Store
	now    time.Time
	events []*lease.Event
	// heard has the time of every request of each holder, renews included.
	heard map[string][]int64
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: clock("10:00:00"), heard: map[string][]int64{}}
	policy := lease.Policy{Retention: 1 << 34, MaxEvents: 1 << 20, MaxHeld: 1000, MaxWaiters: 1000}
	st, err := embedded.Open(t.TempDir(), store.Options{Policy: policy, MaxNamespaces: 1, Log: slog.New(slog.DiscardHandler), Clock: func() time.Time { return w.now }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = st.Close() })
	w.store = st
	return w
}

func (w *world) do(holder string, op lease.Op) lease.Result {
	w.t.Helper()
	result, err := w.store.Do(w.t.Context(), store.Request{Namespace: "n", Op: op})
	if err != nil {
		w.t.Fatal(err)
	}
	// A request that is HELD leaves no trace.
	if result.Outcome != lease.Blocked && (result.Lease == nil || result.Lease.State != api.StateReleased || len(result.Appended) > 0) {
		w.heard[holder] = append(w.heard[holder], result.Now)
	}
	w.events = append(w.events, result.Appended...)
	return result
}

// pass moves the clock, and has the lapses recorded.
func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.do("", &lease.Sweep{})
}

func (w *world) acquire(holder string, ttl time.Duration, names string) *lease.Lease {
	return w.do(holder, &lease.Acquire{Terms: w.terms(holder, ttl, names)}).Lease
}

func (w *world) terms(holder string, ttl time.Duration, names string) lease.Terms {
	return lease.Terms{Secret: holder + names + w.now.String(), Holder: holder, TTL: ttl.Milliseconds(), Resources: resources(strings.Fields(names)...)}
}

func id(l *lease.Lease) lease.ID { return lease.ID{Token: l.Token, Secret: l.Secret} }

func (w *world) renew(l *lease.Lease)   { w.do(l.Holder, &lease.Renew{ID: id(l)}) }
func (w *world) release(l *lease.Lease) { w.do(l.Holder, &lease.Release{ID: id(l)}) }

// work renews a lease once a minute.
func (w *world) work(l *lease.Lease, minutes int) {
	for range minutes {
		w.pass(time.Minute)
		w.renew(l)
	}
}

// update brings a story up to the present.
func (w *world) update(s *Story) *Story {
	for _, e := range w.events {
		if e.ID > s.Last() {
			s.Add(e)
		}
	}
	live := w.do("", &lease.List{Limit: 1000})
	s.Observe(live.Now, live.Header, live.Leases, w.do("", &lease.Waiters{Limit: 1000}).Waiters)
	return s
}
