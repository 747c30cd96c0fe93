package faults

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

type verb string

const (
	acquire verb = "acquire"
	renew   verb = "renew"
	claim   verb = "claim"
	check   verb = "check"
	release verb = "release"
)

// request is one attempt at one server, and what came of it.
type request struct {
	verb verb
	// group names resources that all overlap each other, and no others.
	group string
	// holder is that of one acquire and its retries, so it names a lease even
	// before its token is known.
	holder        string
	token         api.Token
	ttl           int64
	waits, shared bool

	// first is when the first attempt was sent. All three count from the start
	// of the load, on the test's own clock.
	first, sent, answered time.Duration
	reply
}

// reply has its times in milliseconds on the store's clock.
type reply struct {
	// code is empty for a success.
	code   api.Code
	reason api.Reason
	at     int64
	// own is the lease that the request was about, and other the one that the
	// reply names as before it, in its way, or in its place.
	own, other sighting
	resumed    bool
	// queued is set if a HELD names waiters.
	queued bool
	// resource is the one that the reply is about, if it says.
	resource string
}

// sighting is what a reply shows of a lease. Zero times were not shown.
type sighting struct {
	holder           string
	token            api.Token
	granted, expires int64
	shared           bool
}

func (r *request) isGrant() bool { return r.verb == acquire && r.code == "" }

// inDoubt reports whether the request may or may not have happened.
func (r *request) inDoubt() bool { return r.code == api.CodeUnavailable }

func sightingOf(l api.Lease) sighting {
	return sighting{l.Holder, l.Token, l.GrantedAt.UnixMilli(), l.ExpiresAt.UnixMilli(), l.Mode == api.ModeShared}
}

func replyOf(l api.Lease, err error) reply {
	if err == nil {
		return reply{at: l.AsOf.UnixMilli(), own: sightingOf(l), resource: l.Resources[0]}
	}
	e, ok := errors.AsType[*api.Error](err)
	if !ok {
		return reply{code: api.Code(err.Error())}
	}
	r := reply{
		code: e.Code, reason: e.Reason, at: e.AsOf.UnixMilli(), queued: len(e.Waiters) > 0, resource: e.Resource,
		own: sighting{token: e.Token}, other: sighting{holder: e.CurrentHolder, token: e.CurrentToken},
	}
	if len(e.HeldBy) > 0 {
		r.other, r.resource = sightingOf(e.HeldBy[0]), e.HeldBy[0].Resources[0]
	}
	return r
}

// tally counts what happened to the grants that clients were told of.
type tally struct {
	grants int
	// repeats have the token of another grant. Falls have a token no higher than
	// one that a client already had when they were first asked for.
	repeats, falls int
	// lost are missing from the store's history at the end.
	lost int
}

// lapses counts the expire events in a history.
type lapses struct {
	// doubled follow another of the same lease with no resume between them.
	expires, doubled int
}

func countLapses(recorded []api.Event) (n lapses) {
	lapsed := map[api.Token]bool{}
	for _, e := range recorded {
		switch e.Type {
		case api.EventExpire:
			if n.expires++; lapsed[e.Token] {
				n.doubled++
			}
			lapsed[e.Token] = true
		case api.EventResume:
			lapsed[e.Token] = false
		default:
		}
	}
	return n
}

func count(history []request, recorded []api.Event) tally {
	kept := map[sighting]bool{}
	for _, e := range recorded {
		if e.Type == api.EventGrant {
			kept[sighting{holder: e.Holder, token: e.Token}] = true
		}
	}
	byAnswer := slices.DeleteFunc(slices.Clone(history), func(r request) bool { return !r.isGrant() })
	bySending := slices.Clone(byAnswer)
	slices.SortFunc(byAnswer, func(a, b request) int { return cmp.Compare(a.answered, b.answered) })
	slices.SortFunc(bySending, func(a, b request) int { return cmp.Compare(a.first, b.first) })

	n, used := tally{grants: len(bySending)}, map[api.Token]bool{}
	var highest api.Token
	for _, r := range bySending {
		for ; len(byAnswer) > 0 && byAnswer[0].answered < r.first; byAnswer = byAnswer[1:] {
			highest = max(highest, byAnswer[0].own.token)
		}
		if r.own.token <= highest {
			n.falls++
		}
		if used[r.own.token] {
			n.repeats++
		}
		used[r.own.token] = true
		if !kept[sighting{holder: r.holder, token: r.own.token}] {
			n.lost++
		}
	}
	return n
}
