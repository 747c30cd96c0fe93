package holder

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Acquire takes a lease, seals it and reads the state. It reuses a lease of the
// holder's that covers the request, and widens those that are in its way.
type Acquire struct {
	Resources Resources
	// Any asks for one of Resources, and Shared for a reader's lease.
	Any, Shared bool
	// Files leaves out their databases until a command needs those, as an edit does.
	Files bool
	// TTL is the service's default if zero.
	TTL, Wait time.Duration
	Purpose   string
	By        Taker

	// IfLastToken and Key go to the service with the request. Verbatim refuses to
	// widen, for a caller that keeps the grants that it was given.
	IfLastToken *api.Token
	Key         string
	Verbatim    bool

	// admit, if set, may refuse the request once it has the lock.
	admit func() error
}

func (g Acquire) pursue(c *Command) error {
	if !g.Files {
		c.applies = g.Resources
	}
	asked, err := g.take(c)
	if err != nil {
		return err
	}
	return c.read(Read{Resources: asked, Lease: c.Lease}, nil)
}

func checkTTL(ttl time.Duration) error {
	if ttl < 0 || (ttl > 0 && ttl < time.Millisecond) {
		return api.Invalidf("ttl", "%s is too short", ttl)
	}
	return nil
}

// take leaves a sealed lease in the result, and its lock with the command. It
// returns what the holder has got of what it asked for.
func (g Acquire) take(c *Command) (Resources, error) {
	switch {
	case len(g.Resources) == 0:
		return nil, api.Invalidf("resource", "name at least one")
	case g.Wait < 0:
		return nil, api.Invalidf("wait", "%s is negative", g.Wait)
	case checkTTL(g.TTL) != nil:
		return nil, checkTTL(g.TTL)
	}
	c.attempt, c.action = cmp.Or(c.attempt, "acquire "+g.Resources.String()), cmp.Or(c.action, api.ActionAcquire)
	if err := c.enter(g.Resources); err != nil {
		return nil, err
	}
	if err := c.confirm(); err != nil {
		return nil, err
	}
	k := Request{
		Key: g.Key, Resources: g.Resources, Shared: g.Shared,
		TTLMs: g.TTL.Milliseconds(), Purpose: g.Purpose, IfLastToken: g.IfLastToken,
	}
	if g.Any {
		k.Pool = g.Resources[0].Key
		return g.takeMember(c, k)
	}
	if c.takesTies(k) {
		k.Resources = k.Resources.With(c.Ties.Of(k.Resources)...)
	}
	began := c.now()
	if err := c.prepare(k, g.Wait+lockWait); err != nil {
		return nil, err
	}
	if g.admit != nil {
		if err := g.admit(); err != nil {
			return nil, err
		}
	}
	if waited := c.now().Sub(began); waited > time.Second {
		g.Wait = max(0, g.Wait-waited)
	}
	err := g.obtain(c, k)
	if c.untie(err) {
		return g.take(c)
	}
	return k.Resources, err
}

// enter is what every acquire and write begins with: what must be read, then unparking.
func (c *Command) enter(resources Resources) error {
	if err := c.allowed(resources, acquiring); err != nil {
		return err
	}
	// A lease that stays parked behind a waiter matters only to those who need it.
	if err := (Unpark{}).pursue(c); errors.Is(err, api.ErrFenced) || errors.Is(err, api.ErrUnavailable) {
		return err
	}
	return nil
}

// prepare locks the scope of k, and clears up what other commands left on it.
func (c *Command) prepare(k Request, wait time.Duration) error {
	// The lock of a pool and that of a member do not exclude each other.
	if _, err := c.recoverIdle(func(old Request) bool { return old.Pool != k.Pool && old.Resources.Overlaps(k.Resources...) }); err != nil {
		return err
	}
	resources := k.scope()
	if err := c.lock(resources, wait); err != nil {
		return err
	}
	if err := c.allowed(resources, acquiring); err != nil {
		return err
	}
	if _, err := c.recoverGrants(); err != nil {
		return err
	}
	if slices.ContainsFunc(c.overlapping(resources), func(l Lease) bool { return l.Releasing }) {
		if err := c.confirm(); err != nil {
			return err
		}
	}
	for _, l := range c.overlapping(c.span(resources)) {
		if err := c.unpark(l); err != nil {
			return err
		}
	}
	return nil
}

func (g Acquire) obtain(c *Command, k Request) (err error) {
	if l, held := c.covering(k.Resources...); held && (k.Shared || !l.Shared) {
		return g.reuse(c, l)
	}
	inTheWay := func() []Lease {
		if k.Shared && !slices.ContainsFunc(c.overlapping(k.Resources), func(l Lease) bool { return !l.Shared }) {
			return nil
		}
		// Shared leases overlap each other, so taking one in can bring another.
		return c.overlapping(c.span(k.Resources))
	}
	own := inTheWay()
	if len(own) > 0 && g.Verbatim {
		return api.Invalidf("resources", "the request overlaps your own lease on %s; release that, then acquire all that you need at once", own[0].Resources)
	}
	if busy := slices.IndexFunc(own, c.s.inUse); busy >= 0 {
		// A job knows its lease by the token, so only what is missing can be added.
		k.Resources = where(k.Resources, func(r api.Resource) bool { l, held := c.covering(r); return !held || (l.Shared && !k.Shared) })
		if len(k.Resources) == 0 {
			return g.reuse(c, own[busy])
		}
		if own = inTheWay(); slices.ContainsFunc(own, c.s.inUse) {
			return api.Errorf(api.CodeHeld, "a command that runs under your lease on %s would be fenced by a wider one. "+
				"You keep that lease; acquire all that you need before that command starts, or once it has ended", where(own, c.s.inUse)[0].Resources)
		}
	}
	if len(own) > 0 {
		return g.widen(c, k, own)
	}
	if c.Grant, err = c.request(&k, g.Wait); err == nil {
		c.Lease, err = c.keep(k, c.Grant, c.leaseOf(c.Grant, g.By))
	}
	return err
}

func (g Acquire) reuse(c *Command, l Lease) error {
	renew := api.RenewRequest{LeaseID: l.ID}
	if !g.Verbatim && (g.By == ByHolder || g.By == l.By) {
		renew.TTLMs = g.TTL.Milliseconds()
	}
	e := c.extend(l, renew)
	if e.Err != nil {
		return c.noteAnswer(l, e.Err)
	}
	l.TTLMs, l.By = e.Lease.TTLMs, longerLived(l.By, g.By)
	c.s.amend(l.ID, func(now *Lease) { now.By = l.By })
	l.Grant.Lease = e.Lease
	l, err := c.outlastReaders(l)
	if err == nil {
		err = c.seal(&l)
	}
	c.Lease, c.Grant.Lease, c.Reused = l, l.Grant.Lease, true
	return err
}
