package holder

import (
	"cmp"
	"errors"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// Adopt keeps a grant that a harness got over REST, seals it and reads the state.
// It is refused wherever an acquire would be.
type Adopt struct{ Grant api.Grant }

func (g Adopt) pursue(c *Command) error {
	// The service says what the lease covers, whatever the text passed in says.
	e := c.do(api.RenewRequest{LeaseID: g.Grant.LeaseID})
	if refusal, fenced := RefusalOf(e.Err); fenced {
		if l := c.leaseOf(g.Grant, ByHolder); len(l.Resources) > 0 {
			c.s.lose(l, refusal)
		}
	}
	if e.Err != nil {
		return e.Err
	}
	if e.Lease.Holder != c.Holder {
		return api.Invalidf("holder", "the grant is for %q, and this command acts for %q; set LEASEFENCE_HOLDER", e.Lease.Holder, c.Holder)
	}
	c.Grant, c.Grant.Lease = g.Grant, e.Lease
	c.Lease = c.leaseOf(c.Grant, ByHolder)
	if err := c.lock(c.Lease.Resources, lockWait); err != nil {
		return err
	}
	if err := c.adopt(); err != nil {
		return err
	}
	return c.read(Read{Resources: c.Lease.Resources, Lease: c.Lease}, nil)
}

func (c *Command) adopt() (err error) {
	c.applies = c.Lease.Resources
	if l := c.s.lease(c.Lease.ID); l != nil {
		c.Lease, c.Reused = *l, true
		if err := c.allowed(l.Resources, acquiring); err != nil {
			return err
		}
		return c.seal(&c.Lease)
	}
	for _, l := range where(c.overlapping(c.Lease.Resources), func(l Lease) bool { return !l.Shared || !c.Lease.Shared }) {
		// A lease that this very grant follows was not lost to anyone.
		if follows(c.Grant, l) {
			c.s.end(l, api.Refusal{Reason: api.ReasonSuperseded})
		} else if l.Parked {
			c.s.lose(l, api.Refusal{Reason: api.ReasonSuperseded})
		}
	}
	c.attempt, c.action = "over REST", api.ActionAcquire
	if err = c.confirm(); err == nil || errors.Is(err, api.ErrFenced) {
		err = c.readElsewhere(err)
	}
	if err == nil {
		err = c.allowed(c.Lease.Resources, acquiring)
	}
	if errors.Is(err, api.ErrFenced) {
		c.do(api.ReleaseRequest{LeaseID: c.Lease.ID, Unused: true})
	}
	if err == nil {
		c.Lease, err = c.keep(Request{}, c.Grant, c.Lease)
	}
	return err
}

// readElsewhere answers the losses whose state the history says was read: a harness
// that takes its own grants also reads for itself. It returns found unless all were.
func (c *Command) readElsewhere(found error) error {
	for _, d := range slices.Clone(c.s.Lost) {
		if read, err := c.reportedRead(d); !read {
			return gravest(found, err)
		}
		c.s.answer(c.now(), d.same)
	}
	return nil
}

// reportedRead asks by resource, since the history has no index by holder.
func (c *Command) reportedRead(d MustRead) (read bool, err error) {
	for _, r := range d.Resources {
		e := c.do(api.EventsQuery{Resource: r.Name, Holder: c.Holder, Types: []api.EventType{api.EventRead}, Tail: true, Limit: eventsRead})
		if slices.ContainsFunc(e.Events, func(event api.Event) bool { return event.Token == d.Refusal.Token }) {
			return true, nil
		}
		err = cmp.Or(err, e.Err)
	}
	return false, err
}

func follows(grant api.Grant, l Lease) bool {
	return slices.ContainsFunc(grant.Previous, func(p api.Previous) bool { return p.Token == l.Token && p.State != api.StateRevoked }) &&
		!slices.ContainsFunc(grant.Previous, func(p api.Previous) bool {
			r, _ := api.ParseResource(p.Resource)
			return p.Token > l.Token && l.Resources.Overlaps(r)
		})
}
