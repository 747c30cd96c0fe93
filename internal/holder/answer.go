package holder

import (
	"cmp"
	"errors"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// RefusalOf returns what is known of an error, if it is FENCED.
func RefusalOf(err error) (api.Refusal, bool) {
	if e, ok := errors.AsType[*api.Error](err); ok && e.Code == api.CodeFenced {
		return e.Refusal, true
	}
	return api.Refusal{}, false
}

func reasonOf(err error) api.Reason {
	refusal, _ := RefusalOf(err)
	return refusal.Reason
}

// inDoubt reports whether a failed request may still have taken effect.
func inDoubt(err error) bool {
	e, refused := errors.AsType[*api.Error](err)
	return err != nil && (!refused || e.Code == api.CodeUnavailable)
}

// gravest returns the first FENCED, or else the first failure.
func gravest(failures ...error) error {
	if i := slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, api.ErrFenced) }); i >= 0 {
		return failures[i]
	}
	return cmp.Or(failures...)
}

// heard takes the answer to a call about a lease, and returns it. Only a FENCED
// loses the lease. One that has left the state or been parked meanwhile was given
// up by another command of this holder, and is no loss.
func (c *Command) heard(l Lease, answer error) error {
	refusal, fenced := RefusalOf(answer)
	now := c.s.lease(l.ID)
	switch {
	case !fenced, refusal.Reason == api.ReasonReadOnly:
	case (refusal.Reason == api.ReasonUnknown || refusal.Reason == api.ReasonReset) && cmp.Or(l.Service, c.Service) != c.Service:
		c.elsewhere = append(c.elsewhere, l.ID)
		return api.Invalidf("url", "your lease on %s is from the service at %s, and the one at %s does not know it", l.Resources, l.Service, c.Service)
	case now != nil && now.Parked == l.Parked:
		c.s.lose(l, refusal)
	}
	return answer
}

// overheard is heard for a call that needs nothing of the lease. One that was
// released is then no loss, since only its own holder can have done that.
func (c *Command) overheard(l Lease, answer error) error {
	if refusal, _ := RefusalOf(answer); refusal.Reason == api.ReasonReleased {
		if now := c.s.lease(l.ID); now != nil && !now.Parked {
			c.s.end(l, refusal)
		}
		return nil
	}
	if err := c.heard(l, answer); !slices.Contains(c.elsewhere, l.ID) {
		return err
	}
	return nil
}

// report tells the history what a resource did. That has happened whether or not
// the service hears of it, so a failure here is not the command's.
func (c *Command) report(leaseID string, r api.Resource, kind api.EventType, detail string) {
	c.do(api.ReportRequest{LeaseID: leaseID, Resource: r.Name, Type: kind, Detail: api.Clip(detail, api.MaxTextBytes)})
}

// reportRefusal does the same for an answer that is FENCED.
func (c *Command) reportRefusal(leaseID string, r api.Resource, answer error) {
	if e, ok := errors.AsType[*api.Error](answer); ok && e.Code == api.CodeFenced {
		c.do(api.ReportRequest{LeaseID: leaseID, Resource: r.Name, Type: api.EventFenced, Reason: e.Reason, Detail: api.Clip(e.Detail, api.MaxTextBytes)})
	}
}

func (c *Command) noLease(r api.Resource) error {
	name := api.ShellQuote(r.Name)
	if r.Name[0] == '-' {
		name = "-- " + name
	}
	return api.Errorf(api.CodeInvalid, "%q holds no lease on %q. Call acquire (in a shell: `leasefence acquire %s`) and read the state that it shows", c.Holder, r, name)
}
