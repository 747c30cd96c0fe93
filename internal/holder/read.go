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
	answered := append(where(stale, func(d Duty) bool {
		return slices.ContainsFunc(e.Shows, func(r api.Resource) bool { return r.Covers(d.Resources[0]) })
	}), lost...)
	news, err := c.news(read.Resources, read.Lease)
	if err != nil {
		return err
	}
	answered = append(answered, news...)
	for _, r := range read.Resources {
		// A lease is not looked past: whoever came after it makes it a loss.
		c.look(r, cmp.Or(read.Lease.Token, e.Last[r.Key]))
	}
	c.s.amend(read.Lease.ID, func(l *Lease) { l.noteRead(read.Resources) })
	c.s.answer(c.now(), func(d Duty) bool { return slices.ContainsFunc(answered, d.same) })
	return nil
}

// news returns the duties for what others did to resources since the model looked,
// which hold its writes back until it has seen that work.
func (c *Command) news(resources Resources, l Lease) (news []Duty, _ error) {
	for _, r := range c.protected(resources) {
		since, known := c.s.since(r)
		if !known || !c.s.Harness.watching(c.now()) {
			continue
		}
		leaseID := ""
		if l.Resources.Overlaps(r) {
			leaseID = l.ID
		}
		if d, err := c.missedOn(r, since, leaseID); err != nil {
			return nil, err
		} else if d.missed() {
			news = append(news, d)
		}
	}
	return news, nil
}
