package lease

import (
	"slices"

	"github.com/leasefence/leasefence/api"
)

// shown bounds the leases and the waiters that a refusal lists.
const shown = 16

// Acquire asks for a lease. A waiting caller's server repeats it to keep the
// place in the queue, and a last time without Wait to give the place up.
type Acquire struct {
	Ask
	Wait bool
}

// Name implements Op.
func (*Acquire) Name() string { return "acquire" }

func (op *Acquire) apply(t *txn) {
	// Leases that turn out to have lapsed go to those in line first.
	held := t.blockers(op.Resources, shown)
	for len(t.freed) > 0 {
		t.serveQueue()
		held = t.blockers(op.Resources, shown)
	}
	if t.overrun {
		t.result.Outcome = Again
		return
	}
	if earlier := t.earlierGrant(&op.Ask, held); earlier != nil {
		t.repeat(&op.Ask, earlier)
		return
	}
	w := t.waiterOf(&op.Ask)
	if w != nil && w.Fingerprint != op.Fingerprint {
		t.result.Outcome = KeyReused
		return
	}

	ticket := endless
	if w != nil {
		ticket = w.Ticket
	}
	switch refusal := t.unmetCondition(&op.Ask); {
	case refusal.Reason != "":
		t.fence(refusal, &Event{Resources: op.Resources, Holder: op.Holder, Token: op.IfLastToken, Detail: "acquire"})
	case len(held) > 0 || t.someoneAhead(op.Resources, op.Holder, ticket):
		if op.Wait {
			t.enqueue(&op.Ask, w)
			return
		}
		t.block(op.Resources, held, ticket)
	case t.header.Held >= t.Policy.MaxHeld:
		t.result.Outcome = TooManyLeases
	default:
		since := t.now
		if w != nil {
			since = w.Since
		}
		t.answer(t.grant(&op.Ask, t.Key, since))
	}
	if w != nil {
		t.dequeue(w)
	}
}

// earlierGrant returns the lease that this same request was granted before.
func (t *txn) earlierGrant(ask *Ask, held []*Lease) *Lease {
	if ask.Idempotency != "" {
		return t.find(api.Token(t.Mark(Mark{Granted, ask.Idempotency})))
	}
	if len(held) > 0 && held[0].Secret == ask.Secret {
		return held[0]
	}
	return nil
}

// repeat answers with an earlier grant, resumed if it has lapsed meanwhile.
func (t *txn) repeat(ask *Ask, l *Lease) {
	if l.Fingerprint != ask.Fingerprint {
		t.result.Outcome = KeyReused
		return
	}
	if !t.stillOwned(l, nil, "acquire") || l.State == api.StateLapsed && !t.heartbeat(l, 0) {
		return
	}
	l.Confirmed = true
	t.PutLease(l)
	t.answer(l)
}

// unmetCondition returns why if_last_token fails, or a zero Refusal.
func (t *txn) unmetCondition(ask *Ask) api.Refusal {
	if !ask.Conditional {
		return api.Refusal{}
	}
	last := ask.IfLastToken
	refusal := api.Refusal{Resource: ask.Resources[0].Name, Token: last}
	switch newest, at := t.newestOf(ask.Resources); {
	case newest > last:
		refusal.Reason, refusal.Resource = api.ReasonSuperseded, at.Name
		t.nameCurrent(&refusal, newest)
	case t.header.Lost > 0 && last <= t.header.Lost:
		refusal.Reason = api.ReasonReset
	case last > t.header.Counter || !t.historyReaches(last, ask.Resources):
		refusal.Reason = api.ReasonUnknown
	default:
		return api.Refusal{}
	}
	return refusal
}

// historyReaches reports whether every grant on resources after token is still
// on record.
func (t *txn) historyReaches(token api.Token, resources []api.Resource) bool {
	if token >= t.header.Dropped && (token == 0 || token >= t.header.First) {
		return true
	}
	// Whatever followed a lease ended after it, so is kept at least as long.
	l := t.find(token)
	return l != nil && !slices.ContainsFunc(resources, func(r api.Resource) bool { return !covers(l.Resources, r) })
}

// block answers HELD, with who has the resources and who is ahead of ticket.
func (t *txn) block(resources []api.Resource, held []*Lease, ticket int64) {
	t.result.Outcome = Blocked
	for _, l := range held {
		t.result.Leases = append(t.result.Leases, t.view(l))
	}
	t.result.Waiters, _ = t.listWaiters(resources, ticket, shown)
}

// grant makes the lease. Nothing held may overlap it.
func (t *txn) grant(ask *Ask, key string, since int64) *Lease {
	t.header.Counter++
	if t.Policy.ClockFloor {
		t.header.Counter = max(t.header.Counter, api.Token(t.Micros))
	}
	if t.header.First == 0 {
		t.header.First = t.header.Counter
	}
	l := &Lease{
		Token: t.header.Counter, Secret: ask.Secret, Holder: ask.Holder, Purpose: ask.Purpose,
		Resources: ask.Resources, TTL: ask.TTL, GrantedAt: t.now,
		Idempotency: ask.Idempotency, Fingerprint: ask.Fingerprint,
		Previous: make([]api.Token, len(ask.Resources)),
	}
	for i, r := range ask.Resources {
		l.Previous[i] = t.newest(r)
	}
	eachMark(l.Resources, func(m Mark) { t.SetMark(m, int64(l.Token)) })
	if l.Idempotency != "" {
		t.SetMark(Mark{Granted, l.Idempotency}, int64(l.Token))
	}
	t.hold(l)
	e := t.eventOf(l, api.EventGrant, l.Purpose)
	e.Key, e.Waited = key, max(0, t.now-since)
	t.record(e)
	return l
}

func (t *txn) answer(l *Lease) {
	t.result.Lease, t.result.Leases = t.view(l), t.previous(l)
}

// previous returns the distinct leases that l.Previous names.
func (t *txn) previous(l *Lease) []*Lease {
	var leases []*Lease
	for i, token := range l.Previous {
		if slices.Contains(l.Previous[:i], token) {
			continue
		}
		if earlier := t.find(token); earlier != nil {
			leases = append(leases, t.view(earlier))
		}
	}
	return leases
}
