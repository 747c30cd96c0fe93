package lease

import "github.com/leasefence/leasefence/api"

// Tables is one namespace's storage, for the length of one operation. A getter
// returns nil or zero for what is absent. The rules change a record in place
// and then put it.
type Tables interface {
	// Header is changed in place, and saved with the other changes.
	Header() *Header

	Lease(token api.Token) *Lease
	PutLease(l *Lease)
	DeleteLease(token api.Token)

	Waiter(ticket int64) *Waiter
	PutWaiter(w *Waiter)
	DeleteWaiter(ticket int64)

	Mark(m Mark) int64
	// SetMark deletes the mark if value is zero.
	SetMark(m Mark, value int64)

	Add(set Set, e Entry)
	Remove(set Set, e Entry)
	// Scan need not see this operation's changes to Lapsed or the history.
	Scan(set Set, r Range) []Entry

	AppendEvent(e *Event)
	DeleteEvent(id int64)
	// Events returns the events of a Range whose keys are empty.
	Events(r Range) []*Event
	// EventsByID returns those of ids that are on record, in the order of ids,
	// which rise or fall.
	EventsByID(ids []int64) []*Event
}

// Mark names one number.
type Mark struct {
	Kind MarkKind
	Name string
}

// MarkKind says what a mark's name and number are. The values are stored.
type MarkKind byte

// The kinds of mark.
const (
	// NewestAt maps a resource key to the newest token granted on that very key.
	NewestAt MarkKind = 'a'
	// NewestBelow maps a resource key to the newest token granted beneath it.
	NewestBelow MarkKind = 'b'
	// Granted maps an idempotency key to the token that it was granted.
	Granted MarkKind = 'i'
	// Queued maps an Ask's id to its ticket.
	Queued MarkKind = 'q'
)

// Set names an ordered set of entries. The values are stored.
type Set byte

// The sets, each with the meaning of an entry's key and number.
const (
	// Held has resource key and token for each lease stored as held.
	Held Set = 'h'
	// Lapsed has the same for lapsed leases, superseded ones among them until
	// a listing meets them.
	Lapsed Set = 'l'
	// Deadlines has deadline and token for each lease stored as held.
	Deadlines Set = 'd'
	// QueueAt has resource key and ticket, and QueueBelow the same for every
	// ancestor of that key.
	QueueAt    Set = 'q'
	QueueBelow Set = 'r'
	// Alive has AliveUntil and ticket.
	Alive Set = 'a'
	// HistoryAt and HistoryBelow are like the queue's sets, with event ids.
	HistoryAt    Set = 'e'
	HistoryBelow Set = 'f'
)

// Entry is a member of a set. Entries sort by the bytes of Key, then by N.
type Entry struct {
	Key string
	N   int64
}

// Range selects up to Limit entries strictly between two others, from the low
// end or, if Reverse is set, from the high end.
type Range struct {
	After, Before Entry
	Limit         int
	Reverse       bool
}

// endless is above every token, ticket and event id, and exact in Lua.
const endless = int64(api.MaxToken) + 1

// lastKey sorts after every resource key, since no UTF-8 has this byte.
const lastKey = "\xff"

// beneath is the range of the keys below r. '0' is the byte after '/'.
func beneath(r api.Resource, limit int) Range {
	return Range{After: Entry{Key: r.Key + "/"}, Before: Entry{Key: r.Key + "0"}, Limit: limit}
}

// timeKey writes a time so that keys sort as times do.
func timeKey(ms int64) string {
	key := []byte("00000000000000")
	for i := len(key) - 1; i >= 0 && ms > 0; i-- {
		key[i], ms = byte('0'+ms%10), ms/10
	}
	return string(key)
}

// upTo is the range of the time keys that are not after ms.
func upTo(ms int64, limit int) Range {
	return Range{Before: Entry{Key: timeKey(ms), N: endless}, Limit: limit}
}
