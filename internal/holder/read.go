package holder

import (
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// ReadState reads the state of resources, and so lifts the refusals about them. For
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
	lost := where(c.s.Lost, func(d MustRead) bool { return d.Resources.Overlaps(g.Resources...) })
	for _, d := range lost {
		read.Resources = read.Resources.With(d.Resources...)
	}
	for _, d := range c.s.Stale {
		if d.News && d.Resources.Overlaps(g.Resources...) {
			read.Resources = read.Resources.With(d.Resources...)
		}
	}
	if err := c.read(read, lost); err != nil {
		return err
	}
	for _, d := range lost {
		if c.Answered = append(c.Answered, d.Refusal); d.LeaseID != "" && !d.Read {
			c.reportRead(d.LeaseID, d.Refusal.Resource, d.Resources.Names()...)
		}
	}
	c.listUnread()
	return nil
}

// read shows the state of resources, with the news of those that are protected.
func (c *Command) read(read Read, lost []MustRead) error {
	reviews, err := c.reviewAll(c.Ties.withMembers(read.Resources), "")
	if err != nil {
		return err
	}
	return c.show(read, reviews, lost)
}

func (c *Command) reviewAll(resources Resources, action api.Action) (reviews []review, _ error) {
	for _, r := range c.protected(resources) {
		v, err := c.review(r, action)
		if err != nil {
			return nil, err
		}
		reviews = append(reviews, v)
	}
	return reviews, nil
}

// show takes a Read step. It answers only what had to be read before it began, and
// of the losses only those in lost. Under a harness, news goes on stopping writes
// until the model has been sent it.
func (c *Command) show(read Read, reviews []review, lost []MustRead) error {
	stale := slices.Clone(c.s.Stale)
	for _, v := range reviews {
		read.News = append(read.News, v.news...)
	}
	e := c.do(read)
	if e.Err != nil {
		return e.Err
	}
	answered := append(where(stale, func(d MustRead) bool {
		return slices.ContainsFunc(e.Shows, func(r api.Resource) bool { return r.Covers(d.Resources[0]) })
	}), lost...)
	var refused Resources
	for _, d := range answered[:len(answered)-len(lost)] {
		if !d.News && !d.Guessed && !d.Read {
			refused = refused.With(d.Resources...)
		}
	}
	for _, v := range reviews {
		if len(v.news) > 0 {
			d := changed(v.resource, "")
			d.News = true
			c.s.owe(d)
			answered = append(answered, d)
		}
	}
	c.s.amend(read.Lease.ID, func(l *Lease) { l.noteRead(read.Resources); l.noteStamps(e.Stamps) })
	c.s.answer(c.now(), func(d MustRead) bool { return slices.ContainsFunc(answered, d.same) })
	for _, v := range reviews {
		c.noteShown(v)
		if !c.s.Shown[v.resource.Key].Refused.IsZero() {
			c.s.changeShown(v.resource, func(s *Shown) { s.Refused = time.Time{} })
			refused = refused.With(v.resource)
		}
	}
	// The read of a lost lease is reported under that lease.
	for _, d := range lost {
		refused = where(refused, func(r api.Resource) bool { return d.LeaseID == "" || d.Read || !d.Resources.Overlaps(r) })
	}
	if len(refused) > 0 {
		c.reportRead(c.leaseOn(refused[0]), refused[0].Name, refused.Names()...)
	}
	return nil
}
