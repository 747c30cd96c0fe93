package holder

import (
	"cmp"
	"maps"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// maxLooks bounds the resources for which a token is kept. Forgetting one makes
// the next push stricter.
const maxLooks = 500

// Looks has a token for each resource key.
type Looks map[string]api.Token

// Set notes a token, and forgets the oldest if there are too many.
func (ls *Looks) Set(key string, token api.Token) {
	if *ls == nil {
		*ls = Looks{}
	}
	if _, known := (*ls)[key]; !known && len(*ls) >= maxLooks {
		delete(*ls, slices.MinFunc(slices.Sorted(maps.Keys(*ls)), func(a, b string) int { return cmp.Compare((*ls)[a], (*ls)[b]) }))
	}
	(*ls)[key] = token
}

// whole returns the newest token that was noted for all of r.
func (ls Looks) whole(r api.Resource) (token api.Token, ever bool) {
	for _, key := range append(r.Ancestors(), r.Key) {
		if seen, ok := ls[key]; ok {
			token, ever = max(token, seen), true
		}
	}
	return token, ever
}

// since returns the token after which another holder's work on r is news to this
// one. Known is false if it never met r, and so has no plan for them to spoil.
func (s *State) since(r api.Resource) (token api.Token, known bool) {
	if token, known = s.Looked.whole(r); known {
		return token, true
	}
	for _, looks := range []Looks{s.Looked, s.Met} {
		for key, met := range looks {
			if r.Overlaps(api.Resource{Key: key}) && (!known || met < token) {
				token, known = met, true
			}
		}
	}
	return token, known
}

func (s *State) meet(r api.Resource, token api.Token) {
	if met, known := s.Met[r.Key]; !known || token < met {
		s.Met.Set(r.Key, token)
	}
}

func (c *Command) look(r api.Resource, token api.Token) {
	within := func(key string, _ api.Token) bool { return r.Covers(api.Resource{Key: key}) }
	maps.DeleteFunc(c.s.Looked, within)
	maps.DeleteFunc(c.s.Met, within)
	c.s.Looked.Set(r.Key, token)
	if c.Protected.Overlaps(r) {
		c.Looked.Set(r.Key, token)
	}
}

// protected returns the parts of resources that the project protects.
func (c *Command) protected(resources Resources) (parts Resources) {
	for _, r := range resources {
		if c.Protected.Covers(r) {
			parts = parts.With(r)
		} else {
			parts = parts.With(where(c.Protected, r.Covers)...)
		}
	}
	return parts
}

// unusedNote goes with the release of a lease under which nothing can have been
// written, so that the grant is no news to anyone.
const unusedNote = "nothing was written under this lease"

// used returns events, but for those of the leases that history says were unused.
func used(events, history []api.Event) []api.Event {
	unused := map[api.Token]bool{}
	for _, e := range history {
		unused[e.Token] = unused[e.Token] || (e.Type == api.EventRelease && e.Detail == unusedNote)
	}
	return where(events, func(e api.Event) bool { return !unused[e.Token] })
}

// missedOn finds out whether another holder was granted r after a token. If so,
// this one owes a read, and its refusals are reported under leaseID.
func (c *Command) missedOn(r api.Resource, since api.Token, leaseID string) (Duty, error) {
	e := c.do(Look{Resource: r, Since: since, Grants: true})
	if since > e.State.HighestToken {
		// The token is from a store that has been replaced.
		since = 0
	}
	if e.Err != nil || e.State.LastToken <= since {
		return Duty{}, e.Err
	}
	d := changed(r, leaseID)
	others := where(e.Events, func(g api.Event) bool {
		return g.Token > since && g.Holder != c.Holder && g.Mode != api.ModeShared && g.Detail != c.pushPurpose()
	})
	if len(others) > 0 {
		ends := c.do(api.EventsQuery{Resource: r.Name, Types: []api.EventType{api.EventRelease}, Tail: true, Limit: GrantsKept})
		if ends.Err != nil {
			return Duty{}, ends.Err
		}
		others = used(others, ends.Events)
	}
	switch {
	case len(others) > 0:
		d.Refusal.CurrentToken, d.Refusal.CurrentHolder = others[len(others)-1].Token, others[len(others)-1].Holder
	case !slices.ContainsFunc(e.Events, func(g api.Event) bool { return g.Token == e.State.LastToken }),
		len(e.Events) >= GrantsKept && e.Events[0].Token > since:
		// The history does not say whose the grants were.
		d.Refusal.CurrentToken = e.State.LastToken
	default:
		return Duty{}, nil
	}
	c.s.owe(d)
	return d, nil
}
