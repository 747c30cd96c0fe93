package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Approve asks a person without keeping other agents waiting. It releases the
// leases, calls ask, and whatever the answer acquires them again with
// if_last_token. It returns true only if ask did and nobody came between; if
// anybody did, the error is FENCED, since what was approved is stale.
//
// Leases that it cannot take back for another cause stay parked until the next
// heartbeat. While a subprocess of Run lives, the leases are kept.
func (l *Loop) Approve(ctx context.Context, ask func(ctx context.Context) (bool, error)) (bool, error) {
	if err := l.mustRead(); err != nil {
		return false, err
	}
	err := l.each(func(lease *loopLease) error {
		if l.running > 0 {
			return nil
		}
		return l.park(ctx, lease)
	})
	if err != nil {
		return false, err
	}
	approved, err := ask(ctx)
	err = cmp.Or(l.Heartbeat(ctx), err)
	return approved && err == nil, err
}

// park marks the lease before it asks, since a release whose reply is lost may
// have happened.
func (l *Loop) park(ctx context.Context, lease *loopLease) error {
	lease.parked = cmp.Or(lease.parked, rand.Text())
	if lease.released {
		return nil
	}
	_, err := l.client.Release(ctx, api.ReleaseRequest{LeaseID: lease.grant.LeaseID, Note: "parked for an approval; the work is not finished"})
	lease.released = err == nil
	return err
}

func (l *Loop) unpark(ctx context.Context, lease *loopLease) error {
	if err := l.park(ctx, lease); err != nil {
		return err
	}
	old, sent := lease.grant, time.Now()
	grant, err := l.client.Acquire(ctx, api.AcquireRequest{
		Resources: old.Resources, Holder: old.Holder, TTLMs: old.TTLMs, Purpose: old.Purpose,
		IfLastToken: &old.Token, IdempotencyKey: lease.parked,
	})
	if err != nil {
		return err
	}
	*lease = loopLease{grant: grant, confirmed: sent}
	if err := l.seal(ctx, grant); err != nil {
		lease.parked = rand.Text()
		return err
	}
	return nil
}
