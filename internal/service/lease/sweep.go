package lease

import "github.com/leasefence/leasefence/api"

// trimLate gathers the events that grow too old into fewer sweeps.
const trimLate = 1000

// Sweep does a batch of what time alone calls for, or other operations left: it
// drops old history and dead waiters, lapses due leases and serves the queue.
type Sweep struct{}

// Name implements Op.
func (*Sweep) Name() string { return "sweep" }

func (*Sweep) apply(t *txn) {
	// Trimming comes first, since a scan need not see this operation's events.
	more := t.trim()
	dropped := 0
	for _, e := range t.Scan(Alive, upTo(t.now, t.batch())) {
		if w := t.Waiter(e.N); dropped < t.batch() {
			dropped += len(w.Resources)
			t.dequeue(w, false)
		}
	}
	for _, e := range t.Scan(Deadlines, upTo(t.now, t.batch())) {
		if !t.lapseInBatch(t.find(api.Token(e.N))) {
			break
		}
	}
	t.serveQueue()
	for _, e := range t.Scan(Unserved, within("", t.batch())) {
		t.result.SweepAt = t.now
		if t.offers < t.batch() {
			t.Remove(Unserved, e)
			t.serve(api.Resource{Key: e.Key}, e.N)
		}
	}
	t.serveQueue()

	if more {
		t.sweepBy(t.now)
	}
	for _, e := range t.Scan(Deadlines, within("", 1)) {
		t.sweepBy(t.find(api.Token(e.N)).ExpiresAt)
	}
	for _, e := range t.Scan(Alive, within("", 1)) {
		t.sweepBy(t.Waiter(e.N).AliveUntil)
	}
	if t.header.Events > 0 {
		oldest := t.now
		for _, e := range t.Events(exactly("", 1)) {
			oldest = e.ID / 1000
		}
		t.sweepBy(oldest + t.Policy.Retention + trimLate)
	}
	t.result.More = t.result.SweepAt != 0 && t.result.SweepAt <= t.now
}

func (t *txn) sweepBy(ms int64) {
	if t.result.SweepAt == 0 || ms < t.result.SweepAt {
		t.result.SweepAt = ms
	}
}
