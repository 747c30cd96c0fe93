package lease

import (
	"iter"

	"github.com/leasefence/leasefence/api"
)

const (
	// AliveFor is how long a waiter keeps its place without asking again.
	AliveFor = 3500
	// waiterPage is how many tickets are read at a time. The first usually decides.
	waiterPage = 4
	// maxMisses bounds the blocked waiters looked at for one freed resource.
	// Any behind them that are eligible find out when they next ask.
	maxMisses = 32
	// maxOwnBlockers bounds the search for a lease that lets its holder pass.
	maxOwnBlockers = 256
)

// Leave withdraws an Ask whose caller has gone: from the queue or, if it was
// granted and nobody has used the grant, by releasing it.
type Leave struct{ Ask }

// Name implements Op.
func (*Leave) Name() string { return "leave" }

func (op *Leave) apply(t *txn) {
	if w := t.waiterOf(&op.Ask); w != nil && w.Secret == op.Secret {
		t.dequeue(w)
	}
	l := t.find(t.newest(op.Resources[0]))
	if l == nil || l.Secret != op.Secret || t.state(l) != api.StateHeld || l.Confirmed || l.RenewedAt != l.GrantedAt {
		return
	}
	// A retry under the same idempotency key starts afresh.
	if l.Idempotency != "" {
		t.SetMark(Mark{Granted, l.Idempotency}, 0)
	}
	l.Note = "the waiter went away before it heard of this grant"
	t.end(l, api.StateReleased, t.eventOf(l, api.EventRelease, l.Note))
}

func (t *txn) waiterOf(ask *Ask) *Waiter {
	if t.header.Waiting == 0 {
		return nil
	}
	if ticket := t.Mark(Mark{Queued, ask.id()}); ticket != 0 {
		return t.Waiter(ticket)
	}
	return nil
}

// enqueue gives an Ask a place in line, or keeps alive the place w that it has.
func (t *txn) enqueue(ask *Ask, w *Waiter) {
	switch {
	case w != nil:
		t.Remove(Alive, alive(w))
	case t.header.Waiting >= t.Policy.MaxWaiters:
		t.result.Outcome = TooManyWaiters
		return
	default:
		t.header.LastTicket++
		t.header.Waiting++
		w = &Waiter{Ticket: t.header.LastTicket, Since: t.now}
		t.SetMark(Mark{Queued, ask.id()}, w.Ticket)
		queueIndex.each(ask.Resources, w.Ticket, t.Add)
	}
	w.Ask, w.Server, w.Key, w.AliveUntil = *ask, t.Server, t.Key, t.now+AliveFor
	t.Add(Alive, alive(w))
	t.PutWaiter(w)
	t.result.Outcome = Waiting
}

// dequeue takes a waiter out of line, if it still is in line.
func (t *txn) dequeue(w *Waiter) {
	if t.Waiter(w.Ticket) == nil {
		return
	}
	t.header.Waiting--
	t.SetMark(Mark{Queued, w.id()}, 0)
	queueIndex.each(w.Resources, w.Ticket, t.Remove)
	t.Remove(Alive, alive(w))
	t.DeleteWaiter(w.Ticket)
	t.freed = append(t.freed, w.Resources...)
}

func alive(w *Waiter) Entry { return Entry{timeKey(w.AliveUntil), w.Ticket} }

// waiters yields, in order of arrival, the waiters before a ticket that overlap
// resources. It drops the dead ones that it meets.
func (t *txn) waiters(resources []api.Resource, before int64) iter.Seq[*Waiter] {
	return func(yield func(*Waiter) bool) {
		span := Range{Before: Entry{N: before}, Limit: waiterPage}
		for t.header.Waiting > 0 {
			tickets := t.overlapping(queueIndex, resources, span)
			for _, ticket := range tickets {
				switch w := t.Waiter(ticket); {
				case w == nil:
				case w.AliveUntil <= t.now:
					t.dequeue(w)
				case !yield(w):
					return
				}
				span.After.N = ticket
			}
			if len(tickets) < span.Limit {
				return
			}
		}
	}
}

func (t *txn) listWaiters(resources []api.Resource, before int64, limit int) (listed []*Waiter, more bool) {
	for w := range t.waiters(resources, before) {
		if len(listed) == limit {
			return listed, true
		}
		snapshot := *w
		listed = append(listed, &snapshot)
	}
	return listed, false
}

// someoneAhead reports whether a waiter before ticket has the first call on
// any of resources. One that holder's own lease blocks has not, since the two
// would otherwise wait for each other.
func (t *txn) someoneAhead(resources []api.Resource, holder string, ticket int64) bool {
	for w := range t.waiters(resources, ticket) {
		if !t.blocks(holder, w) {
			return true
		}
	}
	return false
}

func (t *txn) blocks(holder string, w *Waiter) bool {
	for _, l := range t.blockers(w.Resources, maxOwnBlockers) {
		if l.Holder == holder {
			return true
		}
	}
	return false
}

// serveQueue offers each freed resource to the waiters that overlap it.
func (t *txn) serveQueue() {
	for i := 0; i < len(t.freed) && t.header.Waiting > 0; i++ {
		r := t.freed[i]
		if l := t.find(t.newest(r)); l != nil && l.State == api.StateHeld && !t.due(l) && covers(l.Resources, r) {
			continue
		}
		misses := 0
		for w := range t.waiters(t.freed[i:i+1:i+1], endless) {
			if !t.offer(w) {
				misses++
			} else if covers(w.Resources, r) {
				break
			}
			if misses == maxMisses {
				break
			}
		}
	}
	t.freed = nil
}

// offer reports whether it is a waiter's turn, and if so grants or wakes it. A
// waiter of another server is only woken: that server may be dead, and a grant
// would then block everyone for a whole TTL.
func (t *txn) offer(w *Waiter) bool {
	if t.unmetCondition(&w.Ask).Reason != "" {
		t.dequeue(w)
		t.wake(w)
		return false
	}
	if len(t.blockers(w.Resources, 1)) > 0 || t.someoneAhead(w.Resources, w.Holder, w.Ticket) {
		return false
	}
	if w.Server != t.Server || t.header.Held >= t.Policy.MaxHeld {
		t.wake(w)
		return true
	}
	t.dequeue(w)
	l := t.grant(&w.Ask, w.Key, w.Since)
	t.result.HandOffs = append(t.result.HandOffs, HandOff{Lease: t.view(l), Previous: t.previous(l)})
	return true
}

func (t *txn) wake(w *Waiter) {
	t.result.Wakes = append(t.result.Wakes, Wake{Server: w.Server, Secret: w.Secret})
}
