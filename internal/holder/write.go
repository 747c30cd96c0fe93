package holder

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
)

const (
	// oneWritePurpose marks a lease that lasts for one write, and so is worth
	// waiting for. Its TTL bounds how long a killed writer is in others' way.
	oneWritePurpose = "one write"
	oneWriteTTL     = 15 * time.Second
	oneWriteWait    = 2 * oneWriteTTL
)

// Write makes one guarded write.
type Write struct {
	Resource api.Resource
	// Detail goes to the history with the claim.
	Detail string
	// Touches are the other protected resources that the write changes.
	Touches Resources
	// Alone lets a holder with no lease take one for just this write. The guard's
	// comparison with what the holder last read then stands for reading the state.
	Alone bool
}

func (g Write) pursue(c *Command) error {
	c.attempt = g.Detail
	if err := c.enter(Resources{g.Resource}); err != nil {
		return err
	}
	if len(c.leases(func(l Lease) bool { return l.Releasing || !l.Resources.Covers(g.Resource) })) > 0 {
		if err := c.confirm(); err != nil {
			return err
		}
	}
	scope := Resources{g.Resource}
	scope = scope.With(where(c.Ties.Of(scope), func(r api.Resource) bool { return len(c.overlapping(Resources{r})) == 0 })...)
	if err := c.prepare(Request{Resources: scope}, lockWait); err != nil {
		return err
	}
	l, held := c.covering(g.Resource)
	if !g.Alone && !l.readParts().Covers(g.Resource) {
		return c.noLease(g.Resource)
	}
	if err := c.cleared(g.Touches); err != nil {
		return err
	}
	var wrote string
	var err error
	if held {
		wrote, err = g.under(c, l)
	} else if wrote, err = g.alone(c, scope); wrote == "" && c.untie(err) {
		return g.pursue(c)
	}
	if wrote != "" {
		return cmp.Or(err, Pushed{Touches: g.Touches, Detail: wrote}.pursue(c))
	}
	return err
}

// under claims and writes, and returns what was written.
func (g Write) under(c *Command, l Lease) (string, error) {
	c.Lease = l
	if err := c.extend(l, api.ClaimRequest{LeaseID: l.ID, Resource: g.Resource.Name, Detail: api.Clip(g.Detail, api.MaxTextBytes)}).Err; err != nil {
		if l.Releasing {
			return "", cmp.Or(c.overheard(l, err), c.noLease(g.Resource))
		}
		return "", c.heard(l, err)
	}
	l, err := c.outlastReaders(l)
	if c.Lease = l; err == nil {
		err = c.seal(&l)
	}
	if err != nil {
		return "", err
	}
	if err := c.do(Recall{}).Err; err != nil {
		return "", err
	}
	// This comes last: a read beside this command either leaves a duty that is found
	// here, or is too late for the guard to hear of.
	if err := c.allowed(g.Touches.With(g.Resource), committing); err != nil {
		return "", err
	}
	e := c.do(Commit{Lease: l})
	stale := reasonOf(e.Err) == api.ReasonChanged
	if stale && !e.Behind {
		c.s.owe(changed(g.Resource, l.ID))
	}
	if !stale {
		_ = c.refusedBy(l, g.Resource, e.Err)
	}
	if e.Wrote != "" {
		c.report(l.ID, g.Resource, api.EventWrite, e.Wrote)
	}
	if stale {
		c.reportRefusal(l.ID, g.Resource, e.Err)
	}
	return e.Wrote, e.Err
}

// alone writes under a lease of its own. That lease is never in the state: if this
// command is killed, its request is all that is left to recover.
func (g Write) alone(c *Command, scope Resources) (string, error) {
	if own := c.overlapping(scope); len(own) > 0 {
		// A second lease would wait for the holder's own, or fence it.
		return "", c.noLease(g.Resource)
	}
	if err := c.spareLapsed(g.Resource); err != nil {
		return "", err
	}
	k := Request{Resources: scope, TTLMs: oneWriteTTL.Milliseconds(), Purpose: oneWritePurpose}
	grant, err := c.request(&k, 0)
	if held, ok := errors.AsType[*api.Error](err); ok && held.Code == api.CodeHeld &&
		!slices.ContainsFunc(held.HeldBy, func(l api.Lease) bool {
			return l.Purpose != oneWritePurpose && !strings.HasPrefix(l.Purpose, pushedFrom)
		}) {
		k.Key = ""
		grant, err = c.request(&k, oneWriteWait)
	}
	if err != nil {
		return "", err
	}
	l, wrote := c.leaseOf(grant, ByRun), ""
	note := unusedNote
	if err = c.seal(&l); err == nil {
		if wrote, err = g.under(c, l); wrote != "" || !errors.Is(err, api.ErrFenced) {
			note = ""
		}
	}
	if wrote != "" && c.Protected.Covers(g.Resource) {
		c.s.meet(g.Resource, l.Token)
	}
	if refusal, fenced := RefusalOf(err); fenced && refusal.Reason != api.ReasonChanged && refusal.Reason != api.ReasonUnread {
		c.s.lose(l, refusal)
		c.s.answered(k)
	} else {
		_ = c.giveBack(k, l.ID, note)
	}
	return wrote, err
}

// spareLapsed refuses a write that is bound to fail before it takes a lease, if
// that grant would cost a lapsed holder its own.
func (c *Command) spareLapsed(r api.Resource) error {
	refusal := c.do(Foresee{}).Err
	if !errors.Is(refusal, api.ErrFenced) {
		return refusal
	}
	e := c.do(Look{Resource: r})
	if e.Err != nil || !slices.ContainsFunc(e.State.Leases, func(l api.Lease) bool { return l.State == api.StateLapsed }) {
		return e.Err
	}
	c.s.owe(changed(r, ""))
	return refusal
}
