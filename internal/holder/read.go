package holder

import (
	"cmp"
	"errors"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// ReadState reads the state of resources, and so answers the duties on them. For
// a lost lease it takes in all that the lease covered.
type ReadState struct{ Resources Resources }

func (g ReadState) pursue(c *Command) error {
	if len(g.Resources) == 0 {
		return api.Invalidf("resource", "name at least one")
	}
	if err := c.confirm(); err != nil && !errors.Is(err, api.ErrFenced) {
		return err
	}
	if err := c.confirmParked(g.Resources); err != nil {
		return err
	}
	read := Read{Resources: g.Resources, Named: g.Resources}
	lost := where(c.s.Lost, func(d Duty) bool { return d.Resources.Overlaps(g.Resources...) })
	for _, d := range lost {
		read.Resources = read.Resources.With(d.Resources...)
	}
	for _, d := range c.s.Stale {
		if d.missed() && d.Resources.Overlaps(g.Resources...) {
			read.Resources = read.Resources.With(d.Resources...)
		}
	}
	if err := c.read(read, lost); err != nil {
		return err
	}
	for _, d := range lost {
		if c.Answered = append(c.Answered, d.Refusal); d.LeaseID != "" && !d.Read {
			r, _ := api.ParseResource(d.Refusal.Resource)
			c.report(d.LeaseID, r, api.EventRead, "")
		}
	}
	c.listDuties()
	return nil
}

// read takes a Read step. It answers only the duties that were known before it
// began, and of the losses only those in lost.
func (c *Command) read(read Read, lost []Duty) error {
	stale := slices.Clone(c.s.Stale)
	e := c.do(read)
	if e.Err != nil {
		return e.Err
	}
	if read.Quiet && read.Lease.Shared {
		// A reader's job is not held back for news, and so is no look at it.
		c.s.amend(read.Lease.ID, func(l *Lease) { l.noteRead(read.Resources) })
		return nil
	}
	answered := append(where(stale, func(d Duty) bool {
		return slices.ContainsFunc(e.Shows, func(r api.Resource) bool { return r.Covers(d.Resources[0]) })
	}), lost...)
	// What is news to a model holds its writes back until it has seen the news.
	for _, r := range c.protected(read.Resources) {
		since, known := c.s.since(r)
		if !known || !c.s.Harness.watching(c.now()) {
			continue
		}
		leaseID := ""
		if read.Lease.Resources.Overlaps(r) {
			leaseID = read.Lease.ID
		}
		d, err := c.missedOn(r, since, leaseID)
		switch {
		case err != nil:
			return err
		case d.missed() && read.Quiet:
			return c.allowed(d.Resources, true)
		case d.missed():
			answered = append(answered, d)
		}
	}
	for _, r := range read.Resources {
		// A lease is not looked past: whoever came after it makes it a loss.
		c.look(r, cmp.Or(read.Lease.Token, e.Last[r.Key]))
	}
	c.s.amend(read.Lease.ID, func(l *Lease) { l.noteRead(read.Resources) })
	c.s.answer(c.now(), func(d Duty) bool { return slices.ContainsFunc(answered, d.same) })
	return nil
}

// Status finds out what became of the holder's leases, and renews none. Its
// Leases are those that are held or lapsed.
type Status struct{ Resources Resources }

func (g Status) pursue(c *Command) error {
	live, err := c.live()
	for _, l := range c.leases(func(l Lease) bool { return g.Resources.selects(l.Resources) }) {
		if l.Parked {
			c.Parked = c.Parked.With(l.Resources...)
		} else {
			c.Leases = append(c.Leases, where(live, l.is)...)
		}
	}
	if c.listDuties(); errors.Is(err, api.ErrFenced) {
		return nil
	}
	return err
}

func (c *Command) listDuties() {
	for _, d := range where(c.s.Lost, func(d Duty) bool { return !d.Read }) {
		c.Unread, c.Lost = append(c.Unread, d.Refusal), c.Lost.With(d.Resources...)
	}
	for _, d := range where(c.s.Stale, func(d Duty) bool { return !d.Read }) {
		c.Stale = c.Stale.With(d.Resources...)
	}
}

// confirm is FENCED if a lease turns out to be lost. A holder that slept through
// the loss of one lease is stale in all its plans.
func (c *Command) confirm() error {
	_, err := c.live()
	return err
}

func (c *Command) live() (live []api.Lease, lost error) {
	leases := c.leases(func(l Lease) bool { return !l.Parked })
	if len(leases) == 0 {
		return nil, nil
	}
	listed := c.do(api.LeasesQuery{Holder: c.Holder})
	if listed.Err != nil {
		return nil, listed.Err
	}
	for _, l := range leases {
		if i := slices.IndexFunc(listed.Leases, l.is); i >= 0 {
			live = append(live, listed.Leases[i])
			continue
		}
		// Only a refusal says why the lease ended, and who came after it.
		err := c.overheard(l, c.extend(l, api.RenewRequest{LeaseID: l.ID}).Err)
		if errors.Is(err, api.ErrFenced) {
			lost = cmp.Or(lost, err)
		} else if err != nil && !errors.Is(err, api.ErrHeld) {
			return nil, err
		}
	}
	return live, lost
}

func (l Lease) is(listed api.Lease) bool {
	resources, _ := Parse(listed.Resources...)
	return l.Token == listed.Token && resources.Overlaps(l.Resources...)
}
