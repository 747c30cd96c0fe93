package lease

import (
	"cmp"

	"github.com/leasefence/leasefence/api"
)

// Op is one operation on a namespace. Its input has been validated.
type Op interface {
	// Name is the operation's name in metrics, and that of its Lua twin.
	Name() string
	apply(t *txn)
}

// Env is all that the rules know of the world.
type Env struct {
	// Micros is the store's clock, in Unix microseconds.
	Micros int64
	Policy Policy
	// Server names the server that asks, and Key its caller's API key.
	Server string
	Key    string
	// Absent is set if the namespace does not exist, and must be left so.
	Absent bool
}

// Outcome is how an operation ended.
type Outcome string

// The outcomes.
const (
	Done Outcome = "done"
	// Waiting means that the acquire has a place in the queue.
	Waiting Outcome = "waiting"
	// Blocked is HELD: Leases and Waiters say by whom.
	Blocked Outcome = "blocked"
	// Deadlock is HELD too: Waiters are the cycle, from the one refused.
	Deadlock Outcome = "deadlock"
	// Expired is LAPSED.
	Expired Outcome = "expired"
	// Fenced comes with a Refusal.
	Fenced Outcome = "fenced"
	// KeyReused means that the idempotency key came with another body before.
	KeyReused      Outcome = "key_reused"
	TooManyLeases  Outcome = "too_many_leases"
	TooManyWaiters Outcome = "too_many_waiters"
	// Unchecked means that a guarded claim has yet to be compared with the newest changes.
	Unchecked Outcome = "unchecked"
	// Again means that the operation used up its share of work on other leases,
	// and is to be repeated.
	Again Outcome = "again"
)

// Result is what an operation decided. It shares no memory that later
// operations change.
type Result struct {
	Outcome Outcome
	Now     int64
	// Header is as the operation left it.
	Header  Header
	Refusal api.Refusal

	// Lease is the one that the operation is about. With a grant, Leases are
	// those that its Previous names and that are still on record.
	Lease   *Lease
	Leases  []*Lease
	Waiters []*Waiter
	Events  []*Event
	// Resumed and Gap describe a heartbeat.
	Resumed bool
	Gap     int64
	// Ticket is the place of an acquire that is waiting.
	Ticket int64
	// LastToken is the newest exclusive one that overlaps the resource of a
	// State, or the UpTo with which a Revoke goes on.
	LastToken api.Token
	// Position is the last event that a State or a Changes could see.
	Position int64
	// More is set if a listing or a sweep stopped early. A List or a Revoke
	// goes on at Next.
	More bool
	Next Cursor

	// Any operation may also have the effects below.

	// SweepAt is when a sweep will have work. A sweep always sets it, unless
	// nothing is left; another operation only if it left work undone.
	SweepAt int64

	// Appended are the events that it recorded.
	Appended []*Event
	// HandOffs are grants that it made to waiters of the asking server.
	HandOffs []HandOff
	// Wakes are waiters that should ask again now.
	Wakes []Wake
}

// HandOff is a grant to a waiter.
type HandOff struct {
	Lease    *Lease
	Previous []*Lease
}

// Wake names a waiter to the server that holds its caller.
type Wake struct {
	Server string
	Secret string
}

// txn is one operation under way.
type txn struct {
	Tables
	Env
	header *Header
	now    int64
	result Result
	// freed are resources whose waiters may have become eligible.
	freed []api.Resource
	// lapses counts toward the batch. Once that is spent and another lease is
	// due, overrun is set. offers counts toward a batch of its own.
	lapses, offers int
	overrun        bool
	// quiet keeps refusals out of the history.
	quiet bool
}

// usualBatch bounds each kind of work that one operation does for others, so
// that none holds up the rest for long. A record counts once per resource.
const usualBatch = 128

func (t *txn) batch() int { return int(cmp.Or(t.Policy.Batch, usualBatch)) }

// Runner applies operations one at a time, in the same memory. The zero value is ready for use.
type Runner struct{ t txn }

// Apply runs one operation.
func (r *Runner) Apply(tables Tables, env Env, op Op) Result {
	t := &r.t
	*t = txn{Tables: tables, Env: env, header: tables.Header(), now: env.Micros / 1000}
	t.result.Outcome = Done
	if t.header.BornAt == 0 && !env.Absent {
		t.header.BornAt, t.header.Unindexed = env.Micros, t.header.LastEvent
	}
	if t.header.Repair.Set != 0 || t.header.Latest > t.now+clockSlack {
		t.repair()
	}
	op.apply(t)
	t.serveQueue()
	t.result.Now, t.result.Header = t.now, *t.header
	return t.result
}

// Probe does nothing. It shows that the store would run a grant.
type Probe struct{}

// Name implements Op.
func (*Probe) Name() string { return "probe" }

func (*Probe) apply(*txn) {}
