package holder

import (
	"cmp"
	"errors"
	"slices"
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
	// Action says what kind of write it is.
	Action api.Action
	// Touches are the other protected resources that the write changes.
	Touches Resources
	// Alone lets a holder with no lease take one for just this write. The guard's
	// comparison with what the holder last read then stands for reading the state.
	Alone bool
}

func (g Write) pursue(c *Command) error {
	c.attempt, c.action, c.subject = g.Detail, g.Action, Resources{g.Resource}
	if err := c.enter(Resources{g.Resource}); err != nil {
		return err
	}
	if len(c.leases(func(l Lease) bool { return l.Releasing || !l.Resources.Covers(g.Resource) })) > 0 {
		if err := c.confirm(); err != nil {
			return err
		}
	}
	if g.Action == api.ActionRun {
		claimed, err := c.applyTo(g.Resource)
		if err != nil {
			return err
		}
		g.Touches, g.Resource = g.Touches.With(g.Resource), claimed
	}
	scope := Resources{g.Resource}
	if err := c.prepare(Request{Resources: scope}, lockWait); err != nil {
		return err
	}
	l, held := c.covering(g.Resource)
	if !g.Alone && !l.readParts().Covers(g.Resource) {
		return c.noLease(g.Resource)
	}
	if held {
		_, err := g.under(c, l)
		return err
	}
	_, err := g.alone(c, scope)
	return err
}

// claim checks the lease with the service. A push or a file that has just been granted
// its own needs no more than the fence that it moves.
func (g Write) claim(c *Command, l Lease) error {
	if g.Action != api.ActionRun && c.s.lease(l.ID) == nil && l.Purpose == oneWritePurpose {
		return nil
	}
	err := c.extend(l, api.ClaimRequest{LeaseID: l.ID, Resource: g.Resource.Name, Detail: api.Clip(g.Detail, api.MaxTextBytes)}).Err
	switch {
	case err == nil:
		return nil
	case l.Releasing:
		return cmp.Or(c.noteRenewal(l, err), c.noLease(g.Resource))
	}
	return c.noteAnswer(l, err)
}

// under claims and writes, and returns what was written.
func (g Write) under(c *Command, l Lease) (string, error) {
	c.Lease = l
	if err := g.claim(c, l); err != nil {
		return "", err
	}
	l, err := c.outlastReaders(l)
	if c.Lease = l; err == nil {
		err = c.seal(&l)
	}
	if err != nil {
		return "", err
	}
	reviews, err := c.noNews(g.Touches.With(g.Resource), g.Action)
	if err != nil {
		return "", err
	}
	if err := c.do(LoadLastRead{}).Err; err != nil {
		return "", err
	}
	// This comes last: a read beside this command either leaves in Stale what is found
	// here, or is too late for the guard to hear of.
	if err := c.allowed(g.Touches.With(g.Resource), committing); err != nil {
		return "", err
	}
	c.s.amend(l.ID, func(now *Lease) { now.Writing = now.Writing.With(g.Resource) })
	e := c.do(Commit{Lease: l})
	if e.Wrote == "" && !inDoubt(e.Err) {
		c.s.amend(l.ID, func(now *Lease) { now.Writing = l.Writing })
	}
	stale := reasonOf(e.Err) == api.ReasonChanged
	if stale && !e.Behind {
		c.s.owe(changed(g.Resource, l.ID))
	}
	if !stale {
		_ = c.refusedBy(l, g.Resource, e.Err)
	}
	switch e.Work.Action = g.Action; {
	case e.Wrote == "":
	case g.Action == api.ActionPush:
		c.reportPush(api.ReportRequest{LeaseID: l.ID, Resource: g.Resource.Name, Detail: e.Wrote, Work: e.Work.Work}, reviews)
	default:
		c.reportWrite(l.ID, c.subject[0], e.Wrote, e.Work.Work)
	}
	if stale {
		c.reportRefusal(l.ID, g.Resource, e.Err)
	}
	return e.Wrote, e.Err
}

// leaseStands are the reasons for a refusal that say nothing against the lease.
var leaseStands = []api.Reason{api.ReasonChanged, api.ReasonUnread, api.ReasonConflict}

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
		!slices.ContainsFunc(held.HeldBy, func(l api.Lease) bool { return l.Purpose != oneWritePurpose }) {
		k.Key = ""
		grant, err = c.request(&k, oneWriteWait)
	}
	if err != nil {
		return "", err
	}
	l, wrote := c.leaseOf(grant, ByRun), ""
	if err = c.seal(&l); err == nil {
		c.s.answered(k)
		k.Writing = true
		c.s.Requests = append(c.s.Requests, k)
		wrote, err = g.under(c, l)
	}
	if refusal, fenced := RefusalOf(err); fenced && !slices.Contains(leaseStands, refusal.Reason) {
		c.s.lose(l, refusal)
		c.s.answered(k)
	} else {
		_ = c.giveBack(k, l.ID, !k.Writing || (wrote == "" && !inDoubt(err)) || c.reported)
	}
	return wrote, err
}

// spareLapsed refuses a write that is bound to fail before it takes a lease, if
// that grant would cost a lapsed holder its own.
func (c *Command) spareLapsed(r api.Resource) error {
	refusal := c.do(Precheck{}).Err
	if !errors.Is(refusal, api.ErrFenced) {
		return refusal
	}
	e := c.do(api.StateQuery{Resource: r.Name})
	if e.Err != nil || !slices.ContainsFunc(e.State.Leases, func(l api.Lease) bool { return l.State == api.StateLapsed }) {
		return e.Err
	}
	c.s.owe(changed(r, ""))
	return refusal
}
