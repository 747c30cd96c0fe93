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

// cleared is FENCED if another holder was granted one of touches since this one
// looked. One that never looked goes by its work tree: a person may push what an
// agent left there.
func (c *Command) cleared(touches Resources) error {
	for _, r := range touches {
		since, looked := c.s.Looked.whole(r)
		if !looked {
			var err error
			if since, err = c.treeLook(r); err != nil {
				return err
			}
			if met, known := c.s.since(r); known {
				since = min(since, met)
			}
		}
		if _, err := c.missedOn(r, since, ""); err != nil {
			return err
		}
	}
	return c.allowed(touches, true)
}

// treeLook returns the work tree's last look at r. Being checked out counts as one
// if nobody has had r since.
func (c *Command) treeLook(r api.Resource) (api.Token, error) {
	if token, looked := c.TreeLooked.whole(r); looked || c.TreeMade.IsZero() {
		return token, nil
	}
	e := c.do(Look{Resource: r})
	work := where(e.State.Events, func(event api.Event) bool {
		return event.Holder != c.Holder && event.Mode != api.ModeShared &&
			(event.Type == api.EventGrant || event.Type == api.EventWrite || event.Type == api.EventRelease)
	})
	// The service's clock need not agree with this one, so ages are compared.
	if e.Err != nil || len(work) == 0 || e.State.AsOf.Sub(work[len(work)-1].At) <= c.now().Sub(c.TreeMade) ||
		slices.ContainsFunc(e.State.Leases, func(l api.Lease) bool { return l.State == api.StateHeld && l.Holder != c.Holder }) {
		return 0, e.Err
	}
	c.Looked.Set(r.Key, e.State.LastToken)
	return e.State.LastToken, nil
}

// Clear asks whether a push that needs no lease may change protected resources.
type Clear struct{ Touches Resources }

func (g Clear) pursue(c *Command) error {
	c.attempt = "push"
	if err := c.enter(g.Touches); err != nil {
		return err
	}
	if err := c.confirm(); err != nil {
		return err
	}
	return c.cleared(g.Touches)
}

// Pushed puts a push that has landed into the history of the protected resources
// that it changed, so that holders in other work trees are told. It takes a lease
// for that where it has none, and leaves out what another holds.
type Pushed struct {
	Touches Resources
	Detail  string
}

// pushedFrom begins the purpose of such a lease.
const pushedFrom = "a push from "

func (c *Command) pushPurpose() string { return pushedFrom + c.Tree }

func (g Pushed) pursue(c *Command) error {
	for _, r := range g.Touches {
		if c.lock(Resources{r}, 0) != nil {
			continue
		}
		// A second lease would fence the holder's own.
		if own := c.overlapping(Resources{r}); len(own) > 0 {
			c.report(own[0].ID, r, api.EventWrite, g.Detail)
			continue
		}
		if !c.s.Harness.watching(c.now()) {
			// A person's plan ends with the push. The work tree remembers the look.
			delete(c.s.Looked, r.Key)
		}
		k := Request{Resources: Resources{r}, TTLMs: oneWriteTTL.Milliseconds(), Purpose: c.pushPurpose()}
		if grant, err := c.request(&k, 0); err == nil {
			c.report(grant.LeaseID, r, api.EventWrite, g.Detail)
			_ = c.giveBack(k, grant.LeaseID)
		}
	}
	return nil
}
