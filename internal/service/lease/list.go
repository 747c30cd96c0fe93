package lease

import (
	"slices"

	"github.com/leasefence/leasefence/api"
)

const (
	// maxScanned bounds the entries that one page of a listing looks at.
	maxScanned = 1024
	// stateLimit bounds the leases and the waiters of a State.
	stateLimit  = 100
	stateEvents = 20
)

// Cursor is a place in a listing. The zero value is its start.
type Cursor struct {
	Set   Set
	After Entry
}

// List reads a page of live leases: the held ones and then the lapsed ones,
// each in order of resource. A page may be short though there are more.
type List struct {
	// Resource selects the leases that overlap it, unless it is zero.
	Resource api.Resource
	From     Cursor
	Limit    int
}

// Name implements Op.
func (*List) Name() string { return "list" }

func (op *List) apply(t *txn) {
	t.result.Leases, t.result.Next = t.list(op.Resource, op.From, op.Limit)
	t.result.More = t.result.Next != Cursor{}
}

// State reads all that bears on one resource.
type State struct{ Resource api.Resource }

// Name implements Op.
func (*State) Name() string { return "state" }

func (op *State) apply(t *txn) {
	t.result.Events = t.eventsOf(op.Resource, Range{Before: Entry{N: endless}, Limit: stateEvents, Reverse: true})
	slices.Reverse(t.result.Events)
	leases, next := t.list(op.Resource, Cursor{}, stateLimit)
	waiters, moreWaiters := t.listWaiters([]api.Resource{op.Resource}, endless, stateLimit)
	t.result.Leases, t.result.Waiters, t.result.More = leases, waiters, moreWaiters || next != Cursor{}
	// Retention can drop a folder's mark while an older lease below it lives on.
	t.result.LastToken = t.newest(op.Resource)
	for _, l := range leases {
		t.result.LastToken = max(t.result.LastToken, l.Token)
	}
}

func live(state api.LeaseState) bool { return state == api.StateHeld || state == api.StateLapsed }

// list returns views of live leases, and a zero Cursor once it has seen all.
func (t *txn) list(r api.Resource, from Cursor, limit int) (leases []*Lease, next Cursor) {
	all := Range{Before: Entry{Key: lastKey}}
	if r.Key != "" {
		// Live leases never overlap, so one that covers r is the only one.
		if l := t.find(t.newest(r)); from.Set == 0 && l != nil && covers(l.Resources, r) && live(t.state(l)) {
			return []*Lease{t.view(l)}, Cursor{}
		}
		all = beneath(r, 0)
	}
	next = from
	if next.Set == 0 {
		next.Set = Held
	}
	for scanned := 0; len(leases) < limit && scanned < maxScanned; {
		page := all
		page.Limit = min(limit-len(leases), batch)
		if next.After.Key > page.After.Key {
			page.After = next.After
		}
		entries := t.Scan(next.Set, page)
		for _, e := range entries {
			if l := t.listed(next.Set, e, r); l != nil {
				leases = append(leases, l)
			}
			next.After = e
		}
		scanned += len(entries)
		if len(entries) < page.Limit {
			if next.Set == Lapsed {
				return leases, Cursor{}
			}
			next = Cursor{Set: Lapsed}
		}
	}
	return leases, next
}

// listed returns the view of an entry's lease if it is live and this is the
// first of its resources under r. It clears away an entry that is out of date.
func (t *txn) listed(set Set, e Entry, r api.Resource) *Lease {
	l := t.find(api.Token(e.N))
	if l == nil || !live(t.state(l)) {
		if set == Lapsed {
			t.Remove(Lapsed, e)
		}
		return nil
	}
	first := slices.IndexFunc(l.Resources, func(own api.Resource) bool { return r.Key == "" || r.Covers(own) })
	if l.Resources[first].Key != e.Key {
		return nil
	}
	return t.view(l)
}
