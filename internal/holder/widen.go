package holder

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// widen trades the holder's own leases for one that also covers k. If the wider
// lease cannot be had or sealed, it takes the old ones back.
func (g Acquire) widen(c *Command, k Request, own []Lease) error {
	ttl := int64(0)
	for _, l := range own {
		k.Resources, k.Shared = k.Resources.With(l.Resources...), k.Shared && l.Shared
		k.Purpose, ttl = cmp.Or(k.Purpose, l.Purpose), max(ttl, l.TTLMs)
	}
	k.TTLMs = cmp.Or(k.TTLMs, ttl)
	last, err := c.awaitRoom(own, k.Resources, g.Wait)
	if err != nil {
		return err
	}
	for i := 0; i < len(own) && err == nil; i++ {
		own[i].Parked = true
		err = c.park(own[i], "")
	}
	if err == nil {
		k.IfLastToken = &last
		if c.Grant, err = c.request(&k, 0); errors.Is(err, api.ErrFenced) {
			// Unparking tells whether the newcomer took anything that this holder had.
			err = api.Errorf(api.CodeHeld, "another holder took part of %s just now", k.Resources)
		}
	}
	if err == nil {
		if c.Lease, err = c.keep(k, c.Grant, c.leaseOf(c.Grant, g.By), own...); err == nil {
			c.Widened = true
			return nil
		}
	}
	for _, l := range own {
		err = gravest(err, c.unpark(l))
	}
	return err
}

// awaitRoom waits, with the holder's leases kept, until nobody else holds or waits
// for resources. It returns a token after which nothing of the holder's was
// granted. Joining the queue instead would mean letting go first.
func (c *Command) awaitRoom(own []Lease, resources Resources, wait time.Duration) (api.Token, error) {
	for deadline := c.now().Add(wait); ; {
		// A renewal comes first, since resuming a lease can use up a token.
		for _, l := range own {
			if err := c.extend(l, api.RenewRequest{LeaseID: l.ID}).Err; err != nil {
				return 0, c.noteAnswer(l, err)
			}
		}
		last, inTheWay := c.room(own, resources)
		if !errors.Is(inTheWay, api.ErrHeld) || isDeadlock(inTheWay) || !c.now().Before(deadline) {
			return last, inTheWay
		}
		if err := c.do(Pause(poll)).Err; err != nil {
			return 0, err
		}
	}
}

func (c *Command) room(own []Lease, resources Resources) (last api.Token, _ error) {
	for _, r := range resources {
		e := c.do(api.StateQuery{Resource: r.Name})
		if e.Err != nil {
			return 0, e.Err
		}
		last = e.State.HighestToken
		others := where(e.State.Leases, func(l api.Lease) bool {
			return l.State == api.StateHeld && !slices.ContainsFunc(own, func(o Lease) bool { return o.Token == l.Token })
		})
		var held *api.Error
		switch {
		case len(others) > 0:
			held = api.Errorf(api.CodeHeld, "%q is held by %q%s, for %q. You keep the lease that you have",
				r, others[0].Holder, others[0].Work.Where(), api.Clip(others[0].Purpose, 200))
		case len(e.State.Waiters) > 0:
			held = api.Errorf(api.CodeHeld, "%q is waiting for %q, so your lease cannot be widened. You keep it; finish and release it first", e.State.Waiters[0].Holder, r)
			if slices.ContainsFunc(own, func(l Lease) bool { return !l.Shared && l.Resources.Covers(r) }) {
				held.Reason = api.ReasonDeadlock
			}
		default:
			continue
		}
		held.HeldBy, held.Waiters, held.AsOf = others, e.State.Waiters, e.State.AsOf
		return 0, held
	}
	return last, nil
}

// isDeadlock reports whether a request is HELD by someone who waits for the holder, so that waiting cannot help.
func isDeadlock(err error) bool {
	held, ok := errors.AsType[*api.Error](err)
	return ok && held.Reason == api.ReasonDeadlock
}
