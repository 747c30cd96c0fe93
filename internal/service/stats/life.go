package stats

import (
	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

// life is what is known of one lease. Times are in milliseconds.
type life struct {
	resources      []api.Resource
	holder         string
	token          api.Token
	ttl, grantedAt int64
	// endedAt is when it last stopped blocking others, or zero.
	endedAt int64
	// held is set only from the store: a lease with no end in the history may
	// have ended while the history was being read.
	held bool
	// waited is known only if the grant is in the window.
	waited  int64
	granted bool
	// gap is the longest silence that its holder came back from.
	gap int64
	// away is set from a lapse until the holder is heard from, and closed once
	// no later event can tell of a gap.
	lapsed, away, closed, fenced bool
}

// lives folds events, oldest first, and the held leases into one life a lease.
func lives(events []lease.Event, held []*lease.Lease) []*life {
	var all []*life
	byToken := map[api.Token]*life{}
	begin := func(l *life) *life {
		byToken[l.token] = l
		all = append(all, l)
		return l
	}
	for i := range events {
		e := &events[i]
		l := byToken[e.Token]
		if l == nil && namesWholeLease(e) {
			l = begin(&life{resources: e.Resources, holder: e.Holder, token: e.Token, grantedAt: e.GrantedAt})
		}
		if l != nil {
			l.note(e)
		}
	}
	for _, h := range held {
		l := byToken[h.Token]
		if l == nil {
			l = begin(&life{resources: h.Resources, holder: h.Holder, token: h.Token, grantedAt: h.GrantedAt, ttl: h.TTL})
		}
		l.held = l.endedAt == 0
	}
	return all
}

// namesWholeLease is false for the events that name only the resource written.
func namesWholeLease(e *lease.Event) bool {
	return e.GrantedAt != 0 && e.Type != api.EventClaim && e.Type != api.EventWrite && e.Type != api.EventFenced
}

func (l *life) note(e *lease.Event) {
	// Anyone can show a token where it never stood for anything.
	if e.Reason == api.ReasonNotCovered {
		return
	}
	l.fenced = l.fenced || e.Type == api.EventFenced
	if e.GrantedAt == 0 || l.closed {
		return
	}
	l.ttl, l.gap = e.TTL, max(l.gap, e.MaxGap)
	switch e.Type {
	case api.EventGrant:
		l.waited, l.granted = e.Waited, true
	case api.EventExpire:
		l.endedAt, l.lapsed, l.away = e.At, true, true
	case api.EventResume:
		l.heard(e)
		l.endedAt = 0
	case api.EventRelease:
		if l.endedAt == 0 || l.away {
			l.heard(e)
		}
		l.end(e)
		l.closed = true
	case api.EventRevoke, api.EventReset:
		l.end(e)
		l.closed = !l.away
	default:
		// A holder that lost its lease ends its silence with the first refusal.
		// The later ones carry the same last heartbeat, and would stretch it.
		if l.endedAt == 0 || l.away {
			l.heard(e)
		}
	}
}

func (l *life) heard(e *lease.Event) { l.gap, l.away = max(l.gap, e.At-e.RenewedAt), false }

func (l *life) end(e *lease.Event) {
	if l.endedAt == 0 {
		l.endedAt = e.At
	}
}

// hold is how long the lease has blocked others, as far as is known at now.
func (l *life) hold(now int64) int64 {
	if l.held {
		return now - l.grantedAt
	}
	return max(0, l.endedAt-l.grantedAt)
}

// gapKnown is false while the lease lives, since its longest gap may be to
// come, and for one whose holder was never heard from after the grant.
func (l *life) gapKnown() bool {
	return l.endedAt != 0 && (l.gap > 0 || l.endedAt == l.grantedAt)
}
