package holder

import (
	"slices"

	"github.com/leasefence/leasefence/api"
)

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
	return c.allowed(touches, changing)
}

// treeLook returns the work tree's last look at r. Being checked out counts as one
// if nobody has had r since.
func (c *Command) treeLook(r api.Resource) (api.Token, error) {
	if token, looked := c.TreeLooked.whole(r); looked || c.TreeMade.IsZero() {
		return token, nil
	}
	e := c.do(Look{Resource: r})
	work := where(used(e.State.Events, e.State.Events), func(event api.Event) bool {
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
			_ = c.giveBack(k, grant.LeaseID, "")
		}
	}
	return nil
}
