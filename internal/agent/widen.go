package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// widen trades the holder's own leases for one that also covers k. If the wider
// lease cannot be had, it takes the old ones back.
func (a *Agent) widen(ctx context.Context, own []Lease, k ask, req AcquireRequest) (taken, error) {
	ttl := int64(0)
	for _, l := range own {
		k.Resources, k.Purpose, ttl = k.Resources.with(l.Resources...), cmp.Or(k.Purpose, l.Purpose), max(ttl, l.TTLMs)
	}
	k.TTLMs = cmp.Or(k.TTLMs, ttl)
	last, err := a.awaitWidening(ctx, own, k.Resources, req.Wait)
	if err != nil {
		return taken{}, err
	}
	for _, l := range own {
		if err := a.park(ctx, l); err != nil {
			return taken{}, err
		}
	}
	k.IfLastToken = &last
	grant, err := a.request(ctx, &k, 0)
	if err == nil {
		return a.keep(k, grant, req.By, own...)
	}
	if errors.Is(err, api.ErrFenced) {
		// Unparking tells whether the newcomer took anything that this holder had.
		err = api.Errorf(api.CodeHeld, "another holder took part of %s just now", Quote(k.Resources.Names()))
	}
	failures := []error{err}
	for _, l := range own {
		l.Parked = true
		failures = append(failures, a.unpark(ctx, l))
	}
	return taken{}, gravest(failures)
}

// awaitWidening waits, with the holder's leases kept, until nobody else holds or
// waits for resources. It returns a token after which nothing of the holder's
// was granted. Joining the line instead would mean letting go first.
func (a *Agent) awaitWidening(ctx context.Context, own []Lease, resources Resources, wait time.Duration) (api.Token, error) {
	const poll = 200 * time.Millisecond
	for deadline := time.Now().Add(wait); ; {
		last, inTheWay := a.clearWay(ctx, own, resources)
		if inTheWay != nil && !errors.Is(inTheWay, api.ErrHeld) {
			return 0, inTheWay
		}
		for _, l := range own {
			if _, err := a.Service.Renew(ctx, api.RenewRequest{LeaseID: l.ID}); err != nil {
				return 0, a.learn(l, err)
			}
		}
		if inTheWay == nil || time.Now().After(deadline) {
			return last, inTheWay
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(poll):
		}
	}
}

func (a *Agent) clearWay(ctx context.Context, own []Lease, resources Resources) (api.Token, error) {
	var last api.Token
	for _, r := range resources {
		state, err := a.Service.State(ctx, r.Name)
		if err != nil {
			return 0, err
		}
		last = state.HighestToken
		others := slices.DeleteFunc(state.Leases, func(l api.Lease) bool {
			return l.State != api.StateHeld || slices.ContainsFunc(own, func(o Lease) bool { return o.Token == l.Token })
		})
		var held *api.Error
		switch {
		case len(others) > 0:
			held = api.Errorf(api.CodeHeld, "%q is held by %q (token %d). You keep the lease that you have", r, others[0].Holder, others[0].Token)
		case len(state.Waiters) > 0:
			held = api.Errorf(api.CodeHeld, "%q is in line for %q, so your lease cannot be widened. You keep it; finish and release it first", state.Waiters[0].Holder, r)
		default:
			continue
		}
		held.HeldBy, held.Waiters, held.AsOf = others, state.Waiters, state.AsOf
		return 0, held
	}
	return last, nil
}
