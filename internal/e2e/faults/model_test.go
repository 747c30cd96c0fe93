package faults

import (
	"fmt"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/leasefence/leasefence/api"
)

// state is all that the model knows of a group of resources: its newest lease.
type state struct {
	holder  string
	token   api.Token
	expires int64
	// heard is set once the holder has the grant, and ended once it cannot resume.
	heard, ended bool
	clock        int64
}

// model judges the requests that got an answer. One that got none may have
// happened at any time after it was sent, or never. So it is no step of its own:
// it excuses a later reply that shows its effect, and nothing else.
type model struct {
	// unanswered has when each holder first sent such a request, and waiting when
	// it first sent an acquire that may be granted some time before it answers.
	unanswered map[verb]map[string]time.Duration
	waiting    map[string]time.Duration
	// restarts is set if the store restarts or fails over, which ends lapsed leases.
	restarts bool
}

func newModel(history []request, restarts bool) *model {
	m := &model{restarts: restarts, waiting: map[string]time.Duration{}, unanswered: map[verb]map[string]time.Duration{
		acquire: {}, renew: {}, claim: {}, check: {}, release: {},
	}}
	for _, r := range history {
		if _, known := m.unanswered[r.verb][r.holder]; r.inDoubt() && !known {
			m.unanswered[r.verb][r.holder] = r.sent
		}
		if r.verb == acquire && r.waits {
			m.waiting[r.holder] = r.first
		}
	}
	return m
}

// step is the model's view of one request, from the state before it.
type step struct {
	*model
	request
	s state
}

func (x *step) mayHave(sent map[string]time.Duration, holder string) bool {
	at, ok := sent[holder]
	return ok && at <= x.answered
}

func (x *step) mayHaveAcquired(holder string) bool {
	return x.mayHave(x.unanswered[acquire], holder) || x.mayHave(x.waiting, holder)
}

// mayHaveRenewed includes acquires, since a repeated one resumes its lease.
func (x *step) mayHaveRenewed() bool {
	return x.mayHave(x.unanswered[renew], x.s.holder) || x.mayHave(x.unanswered[claim], x.s.holder) || x.mayHaveAcquired(x.s.holder)
}

// mayHaveReleased includes the service taking back a grant that nobody heard of.
func (x *step) mayHaveReleased() bool {
	return x.mayHave(x.unanswered[release], x.s.holder) || !x.s.heard && x.mayHave(x.unanswered[acquire], x.s.holder)
}

// succeed makes next the newest lease, if the one before was out of the way.
func (x *step) succeed(next sighting) bool {
	when := next.granted
	if when == 0 {
		when = x.at
	}
	ok := next.token > x.s.token && (x.s.ended || x.s.expires <= when || x.mayHaveReleased())
	x.s = state{holder: next.holder, token: next.token}
	return ok
}

// newestIs holds if the model agrees, or a grant that nobody heard of explains it.
func (x *step) newestIs(l sighting) bool {
	if l.token == x.s.token {
		return l.holder == x.s.holder
	}
	return x.mayHaveAcquired(l.holder) && x.succeed(l)
}

func (x *step) heldUntil(expires int64) bool {
	ok := !x.s.ended && expires > x.at && (expires == x.s.expires || expires > x.s.expires && x.mayHaveRenewed())
	x.s.expires = expires
	return ok
}

func (x *step) owns() bool   { return x.s.token == x.token && !x.s.ended }
func (x *step) lapsed() bool { return x.s.expires <= x.at }

func (x *step) legal() bool {
	switch x.code {
	case "":
		return x.success()
	case api.CodeHeld:
		if x.verb != acquire {
			return x.owns() && x.lapsed() && x.queued
		}
		if x.other.token == 0 {
			return x.queued && (x.s.ended || x.lapsed() || x.mayHaveReleased())
		}
		return x.newestIs(x.other) && x.heldUntil(x.other.expires)
	case api.CodeLapsed:
		return x.verb == check && x.owns() && x.lapsed()
	case api.CodeFenced:
		return x.fenced()
	default:
		return false
	}
}

func (x *step) success() bool {
	switch x.verb {
	case acquire:
		if x.s.token != x.own.token {
			if !x.newestIs(x.other) || x.own.granted != x.at && !x.mayHaveAcquired(x.holder) || !x.succeed(x.own) {
				return false
			}
			x.s.expires = x.own.granted + x.ttl
		}
		x.s.heard = true
		return x.s.holder == x.holder && x.heldUntil(x.own.expires)
	case check:
		return x.owns() && x.heldUntil(x.own.expires)
	case release:
		if x.s.token != x.token {
			return x.s.token > x.token && x.mayHave(x.unanswered[release], x.holder)
		}
		x.s.ended = true
		return true
	default:
		ok := x.owns() && x.own.expires == x.at+x.ttl && (x.resumed == x.lapsed() || !x.resumed && x.mayHaveRenewed())
		x.s.expires = x.own.expires
		return ok
	}
}

func (x *step) fenced() bool {
	if x.verb == acquire && !x.mayHaveAcquired(x.holder) {
		return false
	}
	if x.other.token != 0 {
		replaced := x.reason == api.ReasonSuperseded || x.reason == api.ReasonReleased
		return replaced && x.other.token > x.own.token && x.newestIs(x.other)
	}
	if !x.newestIs(sighting{holder: x.holder, token: x.own.token}) {
		return false
	}
	ok := x.reason == api.ReasonReleased && x.s.ended || x.reason == api.ReasonReset && x.restarts && x.lapsed()
	x.s.ended = true
	return ok
}

// linearizable returns porcupine's verdict, and for a history that it rejects,
// the requests around the first that it could not place.
func linearizable(history []request, restarts bool) (porcupine.CheckResult, string) {
	m := newModel(history, restarts)
	spec := porcupine.Model{
		Init: func() any { return state{} },
		Step: func(before, input, _ any) (bool, any) {
			x := step{m, *input.(*request), before.(state)}
			ok := x.at >= x.s.clock && x.legal()
			x.s.clock = x.at
			return ok, x.s
		},
	}
	byGroup := map[string][]porcupine.Operation{}
	for i, r := range history {
		if !r.inDoubt() {
			byGroup[r.group] = append(byGroup[r.group], porcupine.Operation{Input: &history[i], Call: int64(r.sent), Return: int64(r.answered)})
		}
	}
	for group, operations := range byGroup {
		spec := spec
		if group == readersGroup {
			spec = m.readersSpec()
		}
		if verdict := porcupine.CheckOperationsTimeout(spec, operations, 5*time.Minute); verdict != porcupine.Ok {
			return verdict, whereItFails(spec, operations)
		}
	}
	return porcupine.Ok, ""
}

func whereItFails(spec porcupine.Model, operations []porcupine.Operation) string {
	_, info := porcupine.CheckOperationsVerbose(spec, operations, time.Minute)
	placed := 0
	for _, order := range info.PartialLinearizations()[0] {
		placed = max(placed, len(order))
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%d of %d requests fit; around there, in order of answer:", placed, len(operations))
	for _, op := range operations[max(0, placed-8):min(len(operations), placed+6)] {
		fmt.Fprintf(&b, "\n%+v", *op.Input.(*request))
	}
	return b.String()
}
