package holder

import (
	"errors"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// Edit asks whether a harness's own tool may change a protected resource. It takes
// a lease if the holder has none. Nothing makes the edit atomic with the answer.
type Edit struct {
	Resource api.Resource
	// Files are those in it that would change.
	Files   Resources
	Purpose string
}

func (g Edit) pursue(c *Command) error {
	resources := Resources{g.Resource}
	c.attempt = g.Purpose
	if err := c.enter(resources); err != nil {
		return err
	}
	// A lease that is ready needs no lock, for which a hook has no time.
	if l, held := c.covering(g.Resource); held && l.Ready(c.Place) && !l.Shared {
		e := c.extend(l, api.RenewRequest{LeaseID: l.ID})
		if err := c.overheard(l, e.Err); err != nil {
			return err
		} else if e.Err == nil {
			c.Lease, c.Grant.Lease, c.Reused = l, e.Lease, true
			return c.allowed(append(resources, g.Files...), changing)
		}
	}
	err := Acquire{Resources: resources, Purpose: g.Purpose, By: ByHook}.pursue(c)
	if errors.Is(err, api.ErrHeld) && !errors.Is(err, ErrBusy) {
		// Whatever the holder in the way does will be news to this one.
		c.s.meet(g.Resource, 0)
	}
	if err != nil {
		return err
	}
	return c.allowed(append(resources, g.Files...), changing)
}

// Edited puts such an edit in the history, if the holder has a lease on it.
type Edited struct {
	Resource api.Resource
	Detail   string
}

func (g Edited) pursue(c *Command) error {
	if l, held := c.covering(g.Resource); held && !l.Parked && !l.Shared {
		c.report(l.ID, g.Resource, api.EventWrite, g.Detail)
	}
	return nil
}

// Glimpse notes that the model has read a file of a protected resource. Without
// it, a holder that reads, stalls and only then edits could not be told who came.
type Glimpse struct{ Resource api.Resource }

func (g Glimpse) pursue(c *Command) error {
	if _, known := c.s.since(g.Resource); known {
		return nil
	}
	e := c.do(Look{Resource: g.Resource})
	if e.Err != nil || slices.ContainsFunc(e.State.Leases, func(l api.Lease) bool { return l.State == api.StateHeld && l.Mode != api.ModeShared }) {
		// Work that is unknown, or still under way, has not been seen.
		e.State.LastToken = 0
	}
	c.s.meet(g.Resource, e.State.LastToken)
	return nil
}
