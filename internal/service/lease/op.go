package lease

import "github.com/leasefence/leasefence/api"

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
	// Expired is LAPSED.
	Expired Outcome = "expired"
	// Fenced comes with a Refusal.
	Fenced Outcome = "fenced"
	// KeyReused means that the idempotency key came with another body before.
	KeyReused      Outcome = "key_reused"
	TooManyLeases  Outcome = "too_many_leases"
	TooManyWaiters Outcome = "too_many_waiters"
	// Again means that the operation used up its share of work on lapsing other
	// leases, and is to be repeated.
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
	// LastToken is the newest that overlaps the resource of a State.
	LastToken api.Token
	// More is set if a listing or a sweep stopped early. A List goes on at Next.
	More bool
	Next Cursor
	// NextDeadline is the earliest of any held lease after a sweep, or zero.
	NextDeadline int64

	// Any operation may also have the effects below.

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
	// lapses counts toward batch. Once that is spent and another lease is due,
	// overrun is set.
	lapses  int
	overrun bool
}

// batch bounds the leases that one operation lapses, and the waiters and events
// that a sweep drops, so that no operation holds up the others for long.
const batch = 128

// Apply runs one operation.
func Apply(tables Tables, env Env, op Op) Result {
	t := &txn{Tables: tables, Env: env, header: tables.Header(), now: env.Micros / 1000}
	t.result.Outcome = Done
	op.apply(t)
	t.serveQueue()
	t.result.Now, t.result.Header = t.now, *t.header
	return t.result
}
