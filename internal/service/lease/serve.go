package lease

import "github.com/leasefence/leasefence/api"

// maxBehind bounds the waiters that are looked at behind one that has the first
// call on a freed resource. Any others that may pass it find out when they next ask.
const maxBehind = 32

// serveQueue offers each freed resource to the waiters that overlap it.
func (t *txn) serveQueue() {
	for i := 0; i < len(t.freed) && t.header.Waiting > 0; i++ {
		t.serve(t.freed[i], 0)
	}
	t.freed = nil
}

// serve offers r to the waiters after a ticket, and leaves to a sweep those that
// do not fit in the batch.
func (t *txn) serve(r api.Resource, after int64) {
	if l := t.find(t.newest(r)); l != nil && l.State == api.StateHeld && !t.due(l) && covers(l.Resources, r) {
		return
	}
	if t.postponed(r, after) {
		return
	}
	t.offers++
	behind := 0
	for w := range t.waiters([]api.Resource{r}, false, after, endless) {
		claimsAll := !w.Shared && covers(w.Resources, r)
		switch {
		case behind == 0 && t.postponed(r, after), behind > maxBehind:
			return
		case behind > 0 && (t.offers >= t.batch() || !t.holdsAny(w.Holder)):
			behind++
		case t.offer(w):
			if claimsAll {
				return
			}
		case behind > 0 || claimsAll && t.Waiter(w.Ticket) != nil:
			behind++
		}
		after = w.Ticket
	}
}

func (t *txn) postponed(r api.Resource, after int64) bool {
	if t.offers < t.batch() {
		return false
	}
	t.Add(Unserved, Entry{r.Key, after})
	t.result.SweepAt = t.now
	return true
}

// offer reports whether a waiter can have its lease, and if so grants or wakes
// it. A waiter of another server is only woken: that server may be dead, and a
// grant would then block everyone for a whole TTL.
func (t *txn) offer(w *Waiter) bool {
	if w.Woken && w.Server != t.Server {
		t.offers++
		return true
	}
	t.offers += len(w.Resources)
	if t.unmetCondition(&w.Terms).Reason != "" {
		t.dequeue(w, false)
		t.wake(w)
		return false
	}
	var free []api.Resource
	if w.Pool {
		free = t.freeMember(&w.Terms, w.Ticket)
	} else if t.isFree(w.Resources, &w.Terms, w.Ticket) {
		free = w.Resources
	}
	switch {
	case free == nil:
		return false
	case w.Server != t.Server || t.header.Held >= t.Policy.MaxHeld:
		w.Woken = true
		t.PutWaiter(w)
		t.wake(w)
	default:
		t.dequeue(w, true)
		l := t.grant(&w.Terms, free, w.Key, w.Since)
		t.result.HandOffs = append(t.result.HandOffs, HandOff{Lease: t.view(l), Previous: t.previous(l)})
	}
	return true
}

func (t *txn) wake(w *Waiter) {
	t.result.Wakes = append(t.result.Wakes, Wake{Server: w.Server, Secret: w.Secret})
}
