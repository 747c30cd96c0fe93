package lease

import (
	"slices"

	"github.com/leasefence/leasefence/api"
)

// Events reads up to Limit events with ids strictly between After and Before,
// from the newest if Reverse is set. Before is unbounded if zero.
type Events struct {
	// Resource selects the events that overlap it, unless it is zero.
	Resource      api.Resource
	After, Before int64
	Limit         int
	Reverse       bool
}

// Name implements Op.
func (*Events) Name() string { return "events" }

func (op *Events) apply(t *txn) {
	span := Range{After: Entry{N: op.After}, Before: Entry{N: endless}, Limit: op.Limit, Reverse: op.Reverse}
	if op.Before != 0 {
		span.Before.N = op.Before
	}
	if op.Resource.Key == "" {
		t.result.Events = t.Events(span)
	} else {
		t.result.Events = t.eventsOf(op.Resource, span)
	}
	t.result.More = len(t.result.Events) == op.Limit
}

func (t *txn) eventsOf(r api.Resource, span Range) []*Event {
	return t.EventsByID(t.overlapping(historyIndex, []api.Resource{r}, span))
}

// eventOf describes a lease as it is now.
func (t *txn) eventOf(l *Lease, eventType api.EventType, detail string) *Event {
	return &Event{
		At: t.now, Type: eventType, Resources: l.Resources, Holder: l.Holder, Token: l.Token, Detail: detail, Key: t.Key,
		TTL: l.TTL, GrantedAt: l.GrantedAt, RenewedAt: l.RenewedAt, MaxGap: l.MaxGap,
	}
}

// record appends an event. Ids follow the clock so that a reader's cursor stays
// good after a loss of data, and so that an id tells an event's age.
func (t *txn) record(e *Event) {
	e.ID = max(t.header.LastEvent+1, t.Micros)
	t.header.LastEvent = e.ID
	t.header.Events++
	t.AppendEvent(e)
	historyIndex.each(e.Resources, e.ID, t.Add)
	t.result.Appended = append(t.result.Appended, e)
}

var endingEvents = []api.EventType{api.EventExpire, api.EventRelease, api.EventRevoke, api.EventReset}

// trim drops a batch of the events that are too old or too many, with the
// leases that they ended, and reports whether there may be more.
func (t *txn) trim() (more bool) {
	oldest := Range{Before: Entry{N: t.Micros - t.Policy.Retention*1000}, Limit: batch}
	if excess := t.header.Events - t.Policy.MaxEvents; excess > 0 {
		oldest = Range{Before: Entry{N: endless}, Limit: int(min(excess, batch))}
		more = true
	}
	if oldest.Before.N <= 1 {
		return false
	}
	events := t.Events(oldest)
	for _, e := range events {
		t.header.Events--
		t.DeleteEvent(e.ID)
		historyIndex.each(e.Resources, e.ID, t.Remove)
		if !slices.Contains(endingEvents, e.Type) {
			continue
		}
		if l := t.find(e.Token); l != nil && l.EndEvent == e.ID {
			t.drop(l)
		}
	}
	return len(events) == batch || more && len(events) > 0
}

// drop takes a lease that is not held off the record.
func (t *txn) drop(l *Lease) {
	unset := func(m Mark) {
		if t.Mark(m) == int64(l.Token) {
			t.SetMark(m, 0)
		}
	}
	eachMark(l.Resources, unset)
	if l.Idempotency != "" {
		unset(Mark{Granted, l.Idempotency})
	}
	t.file(l, t.Remove, 0)
	t.DeleteLease(l.Token)
	t.header.Dropped = max(t.header.Dropped, l.Token)
}
