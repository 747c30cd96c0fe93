package lease

import (
	"slices"

	"github.com/leasefence/leasefence/api"
)

// clockSlack is how far the clock may go back without a repair.
const clockSlack = 1000

// RepairAll is the Repair of a header whose records are all still to be visited.
// It is how data of format 1 gets the indexes by holder that it lacks.
var RepairAll = Cursor{Set: Held}

var repairedSets = []Set{Held, Shared, Lapsed, Alive}

// repair visits the next batch of live leases and waiters. It files each under
// its holder, and takes its times back to the present if the clock has gone back
// since. Its place is stored with its changes, so it can stop at any point.
func (t *txn) repair() {
	if t.header.Latest > t.now+clockSlack {
		t.header.Latest, t.header.Repair = t.now, RepairAll
	}
	at := &t.header.Repair
	for left := t.batch(); left > 0 && at.Set != 0; {
		entries := t.Scan(at.Set, Range{After: at.After, Before: Entry{Key: lastKey}, Limit: left})
		for _, e := range entries {
			if at.After = e; at.Set == Alive {
				t.repairWaiter(t.Waiter(e.N))
			} else {
				t.repairLease(t.find(api.Token(e.N)), e)
			}
		}
		if left -= len(entries); left > 0 {
			*at = Cursor{Set: following(repairedSets, at.Set)}
		}
	}
	if at.Set != 0 {
		t.result.SweepAt = t.now
	}
}

// following returns the set after one, or zero.
func following(sets []Set, set Set) Set {
	if i := slices.Index(sets, set) + 1; i < len(sets) {
		return sets[i]
	}
	return 0
}

func (t *txn) repairLease(l *Lease, e Entry) {
	switch {
	case l == nil:
	case l.State == api.StateLapsed:
		t.Add(LapsedBy, Entry{byHolder(l.Holder) + e.Key, e.N})
	case l.State == api.StateHeld:
		t.Add(HeldBy, Entry{byHolder(l.Holder) + e.Key, e.N})
		if l.RenewedAt > t.now {
			l.GrantedAt = min(l.GrantedAt, t.now)
			t.hold(l)
		}
	}
}

func (t *txn) repairWaiter(w *Waiter) {
	t.Add(WaitingBy, Entry{w.Holder, w.Ticket})
	t.Add(WaitingBy, Entry{"", w.Ticket})
	if w.AliveUntil > t.now+AliveFor {
		w.Since = min(w.Since, t.now)
		t.keepAlive(w)
	}
}

// indexed reports whether the indexes by holder are whole. If not, the
// operation is to be repeated.
func (t *txn) indexed() bool {
	if t.header.Repair.Set != 0 {
		t.result.Outcome = Again
	}
	return t.header.Repair.Set == 0
}
