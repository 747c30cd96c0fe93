package lease

import (
	"slices"

	"github.com/leasefence/leasefence/api"
)

// keptWrites is how many of its last reported writes a lease keeps.
const keptWrites = 10

// ID is a lease id, taken apart. The zero value matches no lease.
type ID struct {
	Token  api.Token
	Secret string
}

// Renew extends a lease from now, with a new TTL unless that is zero.
type Renew struct {
	ID
	TTL int64
}

// Name implements Op.
func (*Renew) Name() string { return "renew" }

func (op *Renew) apply(t *txn) {
	if l := t.identify(op.ID, nil, "renew"); l != nil && t.stillOwned(l, nil, "renew") && t.heartbeat(l, op.TTL) {
		t.result.Lease = t.view(l)
	}
}

// Claim is a check and a renew in one step, recorded.
type Claim struct {
	ID
	Resource api.Resource
	Detail   string
}

// Name implements Op.
func (*Claim) Name() string { return "claim" }

func (op *Claim) apply(t *txn) {
	detail := describe("claim", op.Detail)
	l := t.identify(op.ID, &op.Resource, detail)
	if l == nil || !t.stillOwned(l, &op.Resource, detail) {
		return
	}
	e := t.eventOf(l, api.EventClaim, op.Detail)
	e.Resources = []api.Resource{op.Resource}
	if t.heartbeat(l, 0) {
		t.record(e)
		t.result.Lease = t.view(l)
	}
}

// Check asks whether a token's lease is held and covers a resource.
type Check struct {
	Token    api.Token
	Resource api.Resource
	// Holder must match unless it is empty.
	Holder string
	// Unrecorded asks for the token's lease even with a refusal, which then has
	// no reason and no event. WrongSecret is what the service found from that.
	Unrecorded, WrongSecret bool
}

// Name implements Op.
func (*Check) Name() string { return "check" }

func (op *Check) apply(t *txn) {
	l := t.find(op.Token)
	// A token is public, so its refusal elsewhere says nothing of its holder.
	stranger := l == nil || op.WrongSecret || !covers(l.Resources, op.Resource) || op.Holder != "" && op.Holder != l.Holder
	if op.Unrecorded {
		if l != nil {
			t.result.Lease = t.view(l)
		}
		if stranger || t.result.Lease.State != api.StateHeld || t.whyNotOwned(l, &op.Resource) != "" {
			t.result.Outcome = Fenced
		}
		return
	}
	if stranger {
		reason := api.ReasonNotCovered
		if l == nil {
			reason = t.whyMissing(op.Token)
		}
		t.fenceStranger(reason, &op.Resource, &Event{Holder: op.Holder, Token: op.Token, Detail: "check"})
		return
	}
	if t.stillOwned(l, &op.Resource, "check") {
		t.result.Lease = t.view(l)
		if l.State == api.StateLapsed {
			t.result.Outcome = Expired
		}
	}
}

// Release ends a lease, with a note for the next holder.
type Release struct {
	ID
	Note string
}

// Name implements Op.
func (*Release) Name() string { return "release" }

func (op *Release) apply(t *txn) {
	l := t.identify(op.ID, nil, "release")
	if l == nil {
		return
	}
	switch state := t.state(l); state {
	case api.StateHeld, api.StateLapsed:
		t.lapseIfDue(l)
		l.Note = op.Note
		t.end(l, api.StateReleased, t.eventOf(l, api.EventRelease, op.Note))
	case api.StateReleased:
	default:
		t.fenceHolder(l, api.Reason(state), nil, "release")
		return
	}
	t.result.Lease = t.view(l)
}

// Report records what a guard's resource did, whatever the lease's state.
type Report struct {
	ID
	Resource api.Resource
	Type     api.EventType
	Reason   api.Reason
	Detail   string
	// OfAnother makes it a refusal of the token Refused, and not of this lease.
	OfAnother bool
	Refused   api.Token
}

// Name implements Op.
func (*Report) Name() string { return "report" }

func (op *Report) apply(t *txn) {
	detail := describe("report", op.Detail)
	l := t.identify(op.ID, &op.Resource, detail)
	if l == nil {
		return
	}
	if !slices.ContainsFunc(l.Resources, op.Resource.Overlaps) {
		t.fenceHolder(l, api.ReasonNotCovered, &op.Resource, detail)
		return
	}
	t.lapseIfDue(l)
	e := t.eventOf(l, op.Type, op.Detail)
	if op.OfAnother {
		// A lease on other resources is not the reporter's to speak for.
		e = &Event{At: t.now, Type: op.Type, Token: op.Refused, Detail: op.Detail, Key: t.Key}
		if other := t.find(op.Refused); other != nil && slices.ContainsFunc(other.Resources, op.Resource.Overlaps) {
			e = t.eventOf(other, op.Type, op.Detail)
		}
	}
	e.Resources, e.Reason = []api.Resource{op.Resource}, op.Reason
	if op.Type == api.EventFenced {
		t.recordRefusal(e)
	} else {
		t.record(e)
	}
	t.result.Events = []*Event{e}
	if op.Type == api.EventWrite {
		kept := l.Writes[max(0, len(l.Writes)-keptWrites+1):]
		l.Writes = append(slices.Clip(kept), Write{At: t.now, Resource: op.Resource.Name, Detail: op.Detail})
		t.PutLease(l)
	}
}

// heartbeat extends a lease that is still owned, and resumes it if it lapsed.
func (t *txn) heartbeat(l *Lease, ttl int64) bool {
	if l.State == api.StateLapsed && !t.resume(l) {
		return false
	}
	if ttl != 0 {
		l.TTL = ttl
	}
	t.result.Gap = max(0, t.now-l.RenewedAt)
	l.MaxGap = max(l.MaxGap, t.result.Gap)
	t.hold(l)
	return true
}

// resume reports whether a lapsed lease may be held again, and records that. Only
// a lease of the other mode can be in its way: any other has superseded it.
func (t *txn) resume(l *Lease) bool {
	switch held := t.blockers(l.Resources, l.Shared, shown); {
	case t.overrun:
		t.result.Outcome = Again
	case len(held) > 0 || t.someoneAhead(l.Resources, l.Shared, l.Holder, endless):
		t.block(l.Resources, l.Shared, held, endless)
	case t.header.Held >= t.Policy.MaxHeld:
		t.result.Outcome = TooManyLeases
	default:
		if !l.Shared && t.header.LastShared > l.Token {
			// Its token is below those of the readers that came meanwhile, so it takes
			// a higher number to tell them that what they read is stale.
			t.header.Counter++
			l.ResumedAs, t.header.LastResume = t.header.Counter, t.header.Counter
			resumeMarks.each(l.Resources, func(m Mark) { t.SetMark(m, int64(l.ResumedAs)) })
		}
		t.record(t.eventOf(l, api.EventResume, ""))
		t.result.Resumed = true
	}
	return t.result.Resumed
}

func describe(operation, detail string) string {
	if detail == "" {
		return operation
	}
	return operation + ": " + detail
}
