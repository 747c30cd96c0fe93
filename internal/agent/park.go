package agent

import (
	"context"

	"github.com/leasefence/leasefence/api"
)

// Park releases and remembers every lease that no running command uses, before a
// wait for a person. The next acquire, write or Unpark takes them again.
func (a *Agent) Park(ctx context.Context) error {
	return a.eachLease(ctx, 0,
		func(rec *record, l Lease) bool { return !l.Parked && !a.inUse(rec, l) },
		func(l Lease) error { return a.park(ctx, l) })
}

func (a *Agent) park(ctx context.Context, l Lease) error {
	l.Parked = true
	if err := a.updateLease(l.ID, func(l *Lease) { l.Parked = true }); err != nil {
		return err
	}
	_, err := a.Service.Release(ctx, api.ReleaseRequest{LeaseID: l.ID})
	return a.learn(l, err)
}

// Unpark takes the parked leases again, and is FENCED if anyone came between.
func (a *Agent) Unpark(ctx context.Context) error {
	return a.eachLease(ctx, lockLimit,
		func(_ *record, l Lease) bool { return l.Parked },
		func(l Lease) error { return a.unpark(ctx, l) })
}

func (a *Agent) unpark(ctx context.Context, l Lease) error {
	// The command that parked it may have been killed before its release.
	if _, err := a.Service.Release(ctx, api.ReleaseRequest{LeaseID: l.ID}); err != nil {
		return a.learn(l, err)
	}
	rec, err := a.load()
	if err == nil {
		err = a.recoverAsks(ctx, rec, l.Resources)
	}
	if err != nil || rec.lease(l.ID) == nil {
		return err
	}
	l = *rec.lease(l.ID)
	k := ask{Resources: l.Resources, TTLMs: l.TTLMs, Purpose: l.Purpose, IfLastToken: &l.Token}
	grant, err := a.request(ctx, &k, 0)
	if err != nil {
		return a.learn(l, err)
	}
	t, err := a.keep(k, grant, l.By, l)
	if err != nil {
		return err
	}
	return a.seal(ctx, t.lease)
}
