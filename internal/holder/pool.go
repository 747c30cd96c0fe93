package holder

import (
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// takeMember is take for a pool. The service is never asked for a member that the
// holder has, since it would grant it over the holder's own work once that lapsed.
func (g Acquire) takeMember(c *Command, pool Request) (Resources, error) {
	for deadline := c.now().Add(g.Wait); ; {
		left := func() time.Duration { return max(0, deadline.Sub(c.now())) }
		if err := c.prepare(pool, left()+lockWait); err != nil {
			return nil, err
		}
		k := pool
		suits := func(r api.Resource) bool { return g.suits(c, r) }
		if i := slices.IndexFunc(pool.Resources, suits); i >= 0 {
			k.Resources, k.Pool = pool.Resources[i:i+1], ""
			if err := c.prepare(k, lockWait); err != nil {
				return nil, err
			}
			if g.Wait = left(); suits(k.Resources[0]) {
				return k.Resources, g.obtain(c, k)
			}
			continue
		}
		k.Resources = where(pool.Resources, func(r api.Resource) bool { return len(c.overlapping(Resources{r})) == 0 })
		wait := left()
		if len(k.Resources) < len(pool.Resources) {
			// One of the holder's own jobs may end first.
			wait = min(wait, poll)
		}
		kept, err := g.requestMember(c, k, wait)
		if kept || (err != nil && (!errors.Is(err, api.ErrHeld) || left() == 0)) {
			return c.Lease.Resources, err
		}
	}
}

// suits reports whether the holder has a member already, and may use it. Asking
// twice gives the same member, but each job that writes gets one of its own.
func (g Acquire) suits(c *Command, r api.Resource) bool {
	if l, held := c.covering(r); held && (g.Shared || (g.By == ByHolder && l.By == ByHolder)) {
		return true
	}
	own := c.overlapping(Resources{r})
	return len(own) > 0 && !slices.ContainsFunc(own, c.s.inUse)
}

// requestMember reports false with no error if another command of the holder's got
// to the granted member first.
func (g Acquire) requestMember(c *Command, k Request, wait time.Duration) (kept bool, err error) {
	if len(k.Resources) == 0 {
		return false, gravest(c.do(Pause(wait)).Err, api.Errorf(api.CodeHeld, "your own commands are using every one of %s. Let one finish, or wait for it", g.Resources))
	}
	if c.Grant, err = c.request(&k, wait); err != nil {
		return false, err
	}
	// The lease is in the state before the pool's lock is traded for the member's.
	l := c.leaseOf(c.Grant, g.By)
	c.s.answered(k)
	c.s.Leases = append(c.s.Leases, l)
	if err = c.lock(l.Resources, lockWait); err == nil && len(c.overlapping(l.Resources)) > 1 {
		err = c.confirm()
	}
	if now := c.s.lease(l.ID); err != nil || now == nil || now.Parked || len(now.SealedIn) > 0 {
		return false, err
	}
	c.s.drop(l.ID)
	c.Lease, err = c.keep(k, c.Grant, l)
	return true, err
}
