package holder

import (
	"errors"
	"fmt"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// keep puts a grant in the state, in place of the parked leases that it continues,
// and seals it. A lease that cannot be sealed would promise what it cannot keep:
// it is given back, and the others are parked as before.
func (c *Command) keep(k Request, grant api.Grant, l Lease, continued ...Lease) (Lease, error) {
	for _, old := range continued {
		l.Ref, l.By, l.Note = old.Ref, longerLived(l.By, old.By), old.Note
		l.At = Earliest(l.At, old.At)
		l.noteRead(old.readParts())
		l.noteStamps(old.Stamps)
		c.s.drop(old.ID)
	}
	c.s.answered(k)
	c.s.Leases = append(c.s.Leases, l)
	err := c.seal(&l)
	if err == nil || errors.Is(err, api.ErrFenced) || c.s.lease(l.ID) == nil {
		return l, err
	}
	c.s.drop(l.ID)
	// A grant with no request was adopted, and its harness may have used it unsealed.
	if k.Key != "" {
		c.s.Requests = append(c.s.Requests, k)
	}
	c.s.Leases = append(c.s.Leases, continued...)
	c.passOver(k, grant.Token)
	answer := c.giveBack(k, l.ID, k.Key != "")
	c.s.loseIfRevoked(continued, answer)
	if len(continued) > 0 {
		return l, fmt.Errorf("%w (your lease stays as it was)", err)
	}
	return l, fmt.Errorf("%w (the lease was released)", err)
}

// seal raises the fences of a lease, unless this project's have it already. A database
// that is out of reach must not stop the writing of a file, so its seal is owed until it is needed.
func (c *Command) seal(l *Lease) error {
	step := Seal{Lease: *l, Databases: l.Resources.Overlaps(c.applies...)}
	if slices.Contains(l.SealedIn, c.Place) && (!step.Databases || !slices.Contains(l.OwedIn, c.Place)) {
		return nil
	}
	for _, other := range c.leases(func(other Lease) bool { return other.ID != l.ID && !other.Parked }) {
		step.Beside = append(step.Beside, other.Token)
	}
	e := c.do(step)
	for _, report := range e.Reports {
		c.do(c.under(report))
	}
	if e.Err != nil {
		return c.refusedBy(*l, e.Resource, e.Err)
	}
	note := func(l *Lease) {
		elsewhere := func(place string) bool { return place != c.Place }
		l.SealedIn, l.OwedIn = append(where(l.SealedIn, elsewhere), c.Place), where(l.OwedIn, elsewhere)
		if e.Owed {
			l.OwedIn = append(l.OwedIn, c.Place)
		}
	}
	note(l)
	c.s.amend(l.ID, func(now *Lease) { note(now); now.noteStamps(e.Stamps) })
	return nil
}

// refusedBy takes a resource's answer to a lease's token. If it is FENCED, the
// lease is lost. The service may not know, as after a loss of data, and would go
// on holding the resource for a lease that nobody can use.
func (c *Command) refusedBy(l Lease, r api.Resource, answer error) error {
	if refusal, fenced := RefusalOf(answer); fenced {
		if c.s.lease(l.ID) != nil {
			c.s.lose(l, refusal)
		}
		c.reportRefusal(l.ID, r, answer)
		c.releaseIfLive(l)
	}
	return answer
}

// releaseIfLive asks first, so that the history shows one refusal and not two.
func (c *Command) releaseIfLive(l Lease) {
	if slices.ContainsFunc(c.do(api.LeasesQuery{Holder: c.Holder}).Leases, l.is) {
		c.do(api.ReleaseRequest{LeaseID: l.ID, Unused: len(l.SealedIn) == 0})
	}
}
