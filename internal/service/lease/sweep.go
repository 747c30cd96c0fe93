package lease

import "github.com/leasefence/leasefence/api"

// Sweep does a batch of what time alone calls for: it drops old history and
// dead waiters, and lapses due leases.
type Sweep struct{}

// Name implements Op.
func (*Sweep) Name() string { return "sweep" }

func (*Sweep) apply(t *txn) {
	// Trimming comes first, since a scan need not see this operation's events.
	more := t.trim()
	dead := t.Scan(Alive, upTo(t.now, batch))
	for _, e := range dead {
		t.dequeue(t.Waiter(e.N))
	}
	due := t.Scan(Deadlines, upTo(t.now, batch))
	for _, e := range due {
		t.lapseInBatch(t.find(api.Token(e.N)))
	}
	t.serveQueue()
	t.result.More = more || len(dead) == batch || len(due) == batch
	for _, e := range t.Scan(Deadlines, Range{Before: Entry{Key: lastKey}, Limit: 1}) {
		t.result.NextDeadline = t.find(api.Token(e.N)).ExpiresAt
	}
}
