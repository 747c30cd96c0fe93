package agent

import (
	"context"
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

// writeAlone writes under a lease of its own. That lease is never in the record:
// if this process is killed, its ask is all that is left to recover.
func (a *Agent) writeAlone(ctx context.Context, req WriteRequest) (api.Token, error) {
	if err := a.spareLapsed(ctx, req); err != nil {
		return 0, err
	}
	k := ask{Resources: Resources{req.Target.Resource}, TTLMs: oneWriteTTL.Milliseconds(), Purpose: oneWritePurpose}
	grant, err := a.request(ctx, &k, 0)
	if held, ok := errors.AsType[*api.Error](err); ok && held.Code == api.CodeHeld &&
		!slices.ContainsFunc(held.HeldBy, func(l api.Lease) bool { return l.Purpose != oneWritePurpose }) {
		grant, err = a.request(ctx, &k, oneWriteWait)
	}
	if err != nil {
		return 0, err
	}
	l := Lease{ID: grant.LeaseID, Resources: k.Resources, Token: grant.Token, TTLMs: grant.TTLMs}
	stop := a.keepAlive(ctx, l)
	if err = a.sealSites(ctx, l); err == nil {
		err = a.claim(ctx, l, req.Target.Resource, req.Detail)
	}
	if err == nil {
		err = a.attempt(ctx, l, req)
	}
	stop()
	released := a.abandon(ctx, l)
	return l.Token, errors.Join(err, a.update(func(rec *record) {
		if released {
			rec.answered(k.Key)
		}
		if refusal, fenced := refusalOf(err); fenced && refusal.Reason != api.ReasonChanged {
			rec.lose(l, refusal)
		}
	}))
}

// spareLapsed refuses a write that is bound to fail before it takes a lease, if
// that grant would cost a lapsed holder its own.
func (a *Agent) spareLapsed(ctx context.Context, req WriteRequest) error {
	if req.Doomed == nil {
		return nil
	}
	last, err := a.LastRead(req.Target)
	if err != nil {
		return err
	}
	refusal := req.Doomed(last)
	if !errors.Is(refusal, api.ErrFenced) {
		return refusal
	}
	state, err := a.Service.State(ctx, req.Target.Resource.Name)
	if err != nil || !slices.ContainsFunc(state.Leases, func(l api.Lease) bool { return l.State == api.StateLapsed }) {
		return err
	}
	return errors.Join(refusal, a.update(func(rec *record) { rec.Changed = rec.Changed.with(req.Target.Resource) }))
}
