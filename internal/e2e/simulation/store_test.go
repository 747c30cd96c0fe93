package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

// tables is a lease.Tables in memory.
type tables struct {
	header  lease.Header
	leases  map[api.Token]*lease.Lease
	waiters map[int64]*lease.Waiter
	marks   map[lease.Mark]int64
	sets    map[lease.Set][]lease.Entry
	events  map[int64]*lease.Event
}

// eventIDs is a set that the rules do not use.
const eventIDs lease.Set = 0

func newTables() *tables {
	return &tables{
		leases: map[api.Token]*lease.Lease{}, waiters: map[int64]*lease.Waiter{}, marks: map[lease.Mark]int64{},
		sets: map[lease.Set][]lease.Entry{}, events: map[int64]*lease.Event{},
	}
}

func (t *tables) Header() *lease.Header              { return &t.header }
func (t *tables) Lease(token api.Token) *lease.Lease { return t.leases[token] }
func (t *tables) PutLease(l *lease.Lease)            { t.leases[l.Token] = l }
func (t *tables) DeleteLease(token api.Token)        { delete(t.leases, token) }
func (t *tables) Waiter(ticket int64) *lease.Waiter  { return t.waiters[ticket] }
func (t *tables) PutWaiter(w *lease.Waiter)          { t.waiters[w.Ticket] = w }
func (t *tables) DeleteWaiter(ticket int64)          { delete(t.waiters, ticket) }
func (t *tables) Mark(m lease.Mark) int64            { return t.marks[m] }
func (t *tables) SetMark(m lease.Mark, value int64)  { t.marks[m] = value }

func (t *tables) place(set lease.Set, e lease.Entry) (int, bool) {
	return slices.BinarySearchFunc(t.sets[set], e, func(a, b lease.Entry) int {
		return cmp.Or(strings.Compare(a.Key, b.Key), cmp.Compare(a.N, b.N))
	})
}

func (t *tables) Add(set lease.Set, e lease.Entry) {
	if i, found := t.place(set, e); !found {
		t.sets[set] = slices.Insert(t.sets[set], i, e)
	}
}

func (t *tables) Remove(set lease.Set, e lease.Entry) {
	if i, found := t.place(set, e); found {
		t.sets[set] = slices.Delete(t.sets[set], i, i+1)
	}
}

func (t *tables) Scan(set lease.Set, r lease.Range) []lease.Entry {
	from, found := t.place(set, r.After)
	if found {
		from++
	}
	to, _ := t.place(set, r.Before)
	entries := slices.Clone(t.sets[set][from:max(from, to)])
	if r.Reverse {
		slices.Reverse(entries)
	}
	return entries[:min(len(entries), r.Limit)]
}

func (t *tables) AppendEvent(e *lease.Event) {
	t.events[e.ID] = e
	t.Add(eventIDs, lease.Entry{N: e.ID})
}

func (t *tables) DeleteEvent(id int64) {
	delete(t.events, id)
	t.Remove(eventIDs, lease.Entry{N: id})
}

func (t *tables) Events(r lease.Range) (events []*lease.Event) {
	for _, e := range t.Scan(eventIDs, r) {
		events = append(events, t.events[e.N])
	}
	return events
}

func (t *tables) EventsByID(ids []int64) (events []*lease.Event) {
	for _, id := range ids {
		if e := t.events[id]; e != nil {
			events = append(events, e)
		}
	}
	return events
}

var policy = lease.Policy{Retention: (24 * time.Hour).Milliseconds(), MaxEvents: 1 << 20, MaxHeld: 1000, MaxWaiters: 1000}

// memory is the store of whichever world is running.
type memory struct {
	store.Store
	w *world
}

func (m *memory) Namespaces(context.Context) ([]string, error)    { return nil, nil }
func (m *memory) Describe() store.Description                     { return store.Description{Kind: "memory"} }
func (m *memory) Ready(context.Context) error                     { return nil }
func (m *memory) Hints(context.Context, string) <-chan store.Hint { return nil }

// Do keeps a waiting command's place in the queue and answers HELD. The command
// then asks again, as a server does for its caller.
func (m *memory) Do(_ context.Context, req store.Request) (lease.Result, error) {
	w := m.w
	if w == nil {
		return lease.Result{}, context.Canceled
	}
	acquire, asks := req.Op.(*lease.Acquire)
	if !asks {
		return w.apply(req.Op), nil
	}
	c := w.acting
	if acquire.Secret, acquire.Wait = fmt.Sprintf("%026d", w.tick), c.mayWait; c.queued != nil {
		acquire.Secret = c.queued.Secret
	}
	result := w.apply(acquire)
	if c.queued = nil; result.Outcome == lease.Waiting {
		c.queued, result.Outcome = &acquire.Terms, lease.Blocked
	}
	return result, nil
}

func (w *world) apply(op lease.Op) lease.Result {
	result := new(lease.Runner).Apply(w.tables, lease.Env{Micros: w.now.UnixMicro(), Policy: policy, Server: "server"}, op)
	for _, e := range result.Appended {
		w.recorded(e)
	}
	return result
}
