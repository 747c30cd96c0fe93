package timeline

import (
	"cmp"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

// span is one lease or, if it has no holds, the events of a token that stood
// for no lease on their resources.
type span struct {
	// A query reads these of every span, so they lie together.

	holder *holder
	place  *place
	// from is the time of its grant, if it is a lease, and to that of its newest event.
	from, to, waited int64
	token            api.Token
	// matched is the last query that selected one of its rows, and chosen the
	// last that returned it. In the query inWay, it kept out a selected waiter.
	matched, chosen, inWay      uint32
	held, lapsed, pool, refused bool
	// pairs cover its purpose and its token.
	pairs pairs
	// digits is what its token has of a query's words.
	digits found
	// purpose is nil until the grant or the lease itself has been seen.
	purpose *text
	work    *work
	mode    api.Mode
	// risks are the times at which it lapsed, or nearly did.
	risks []int64
	// took are the lapsed leases that its grant took over, and next took it over.
	took    []*span
	next    *span
	takenAt int64

	holds                         []period
	granted, ttl, renewed, maxGap int64
	lastEvent                     int64
	// loss is the id of the row that tells of its loss, which came by routes.
	loss   int64
	routes route
}

type period struct{ from, to int64 }

type strayKey struct {
	token         api.Token
	holder, place string
}

func (sp *span) hold(from int64) { sp.held, sp.holds = true, append(sp.holds, period{from, endless}) }

func (sp *span) stop(at int64) {
	if sp.held {
		sp.held, sp.to, sp.holds[len(sp.holds)-1].to = false, max(sp.to, at), at
	}
}

// spanOf returns the span that an event belongs to, new if need be.
func (s *Story) spanOf(e *lease.Event, where *place) *span {
	sp := s.byToken[e.Token]
	switch {
	case e.Reason == api.ReasonNotCovered || len(e.Resources) == 0:
	case sp != nil && sp.holder.name.shown == e.Holder && e.Type != api.EventGrant:
		return sp
	case e.TTL > 0:
		sp = s.begin(e.Token, e.Holder, e.GrantedAt, modeOf(e.Shared))
		sp.place = where
		// If its grant is no longer in the history, its end may not be either.
		if deadline := e.RenewedAt + e.TTL; deadline < e.At || lost(e.Reason) {
			sp.stop(min(deadline, e.At))
		}
		return sp
	}
	key := strayKey{e.Token, e.Holder, where.folded}
	if s.strays[key] == nil {
		s.strays[key] = s.newSpan(e.Token, e.Holder, e.At)
		s.strays[key].place = where
	}
	return s.strays[key]
}

func (s *Story) newSpan(token api.Token, name string, at int64) *span {
	if s.holders[name] == nil {
		s.holders[name] = &holder{name: s.words.text(name)}
	}
	sp := &span{token: token, holder: s.holders[name], from: at, to: at, pairs: pairsOf(token.String())}
	sp.holder.spans++
	s.spans = append(s.spans, sp)
	return sp
}

func (s *Story) begin(token api.Token, name string, granted int64, mode api.Mode) *span {
	sp := s.newSpan(token, name, granted)
	sp.mode, s.byToken[token] = mode, sp
	sp.hold(granted)
	return sp
}

// advance changes a span by one of its events.
func (s *Story) advance(sp *span, e *lease.Event, r *row) {
	sp.to, sp.lastEvent, sp.ttl = max(sp.to, e.At), e.ID, cmp.Or(e.TTL, sp.ttl)
	sp.granted = cmp.Or(e.GrantedAt, sp.granted)
	switch e.Type {
	case api.EventGrant:
		sp.purpose, sp.work, sp.waited, sp.pool = r.detail, r.work, e.Waited, e.Pool
		sp.pairs |= sp.purpose.pairs
		sp.took = s.takeOver(sp, e.At)
	case api.EventExpire:
		sp.stop(e.At)
		sp.place, sp.lapsed = r.place, true
		s.lapsed.add(sp.place.resources, sp)
	case api.EventResume:
		s.unlist(sp)
		sp.stop(e.At)
		sp.hold(e.At)
		sp.place = r.place
		s.takeOver(sp, e.At)
	case api.EventRelease, api.EventRevoke, api.EventReset:
		s.unlist(sp)
		sp.stop(e.At)
		sp.place = r.place
	case api.EventFenced:
		sp.refused = true
	default:
	}
}

// takeOver returns the lapsed leases that a lease ends when it is granted or
// resumes. A shared one changes nothing, so it ends none.
func (s *Story) takeOver(sp *span, at int64) (took []*span) {
	if sp.mode == api.ModeShared {
		return nil
	}
	for old := range s.lapsed.overlapping(sp.place.resources) {
		s.unlist(old)
		took, old.next, old.takenAt = append(took, old), sp, at
	}
	slices.SortFunc(took, func(a, b *span) int { return cmp.Compare(a.token, b.token) })
	return took
}

func modeOf(shared bool) api.Mode {
	if shared {
		return api.ModeShared
	}
	return ""
}

func (s *Story) unlist(sp *span) {
	if sp.lapsed {
		sp.lapsed = false
		s.lapsed.remove(sp.place.resources, sp)
	}
}

// forget drops a span whose events are all gone.
func (s *Story) forget(sp *span) {
	h := sp.holder
	s.unlist(sp)
	if len(sp.holds) == 0 {
		delete(s.strays, strayKey{sp.token, h.name.shown, sp.place.folded})
	} else if s.byToken[sp.token] == sp {
		delete(s.byToken, sp.token)
	}
	if h.spans--; h.spans == 0 {
		delete(s.holders, h.name.shown)
	}
	// Its neighbours still point at it, and must not keep the whole chain alive.
	sp.took, sp.next = nil, nil
}
