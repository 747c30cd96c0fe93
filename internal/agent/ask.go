package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

const (
	// askLife is how long an ask waits for a command that overlaps it.
	askLife = 24 * time.Hour
	// partingTime bounds a call that is made after the caller has given up.
	partingTime = 5 * time.Second
)

// ask is an acquire whose lease is not in the record. If its process is killed,
// the key recovers the lease id, so that the holder does not block itself.
type ask struct {
	Key         string     `json:"key"`
	Resources   Resources  `json:"resources"`
	TTLMs       int64      `json:"ttl_ms,omitzero"`
	Purpose     string     `json:"purpose,omitzero"`
	IfLastToken *api.Token `json:"if_last_token,omitzero"`
	At          time.Time  `json:"at"`
}

func (a *Agent) send(ctx context.Context, k ask, wait time.Duration) (api.Grant, error) {
	return a.Service.Acquire(ctx, api.AcquireRequest{
		Resources: k.Resources.Names(), Holder: a.Holder, TTLMs: k.TTLMs, WaitMs: wait.Milliseconds(),
		Purpose: k.Purpose, IfLastToken: k.IfLastToken, IdempotencyKey: k.Key,
	})
}

func (r *record) answered(key string) {
	r.Asks = slices.DeleteFunc(r.Asks, func(k ask) bool { return k.Key == key })
}

// request acquires in the caller's turn. The ask stays on record after a grant,
// until the caller has kept or released the lease.
func (a *Agent) request(ctx context.Context, k *ask, wait time.Duration) (api.Grant, error) {
	k.Key, k.At = rand.Text(), time.Now()
	if err := a.update(func(rec *record) {
		rec.Asks = append(slices.DeleteFunc(rec.Asks, func(old ask) bool { return time.Since(old.At) > askLife }), *k)
	}); err != nil {
		return api.Grant{}, err
	}
	grant, err := a.send(ctx, *k, wait)
	if err != nil && !inDoubt(err) {
		err = errors.Join(err, a.update(func(rec *record) { rec.answered(k.Key) }))
	}
	return grant, err
}

// inDoubt reports whether a failed request may still have taken effect.
func inDoubt(err error) bool {
	e, refused := errors.AsType[*api.Error](err)
	return !refused || e.Code == api.CodeUnavailable
}

// recoverAsks releases what killed commands were granted on resources. It runs
// in the caller's turn, so no ask that overlaps them has a live process.
func (a *Agent) recoverAsks(ctx context.Context, rec *record, resources Resources) error {
	for _, k := range slices.Clone(rec.Asks) {
		if !k.Resources.Overlaps(resources...) {
			continue
		}
		orphan, err := a.orphanOf(ctx, rec, k)
		if err != nil {
			return err
		}
		if err := a.update(func(now *record) {
			for i, l := range now.Leases {
				// The grant showed that nobody came, and is not itself someone.
				if l.Parked && k.IfLastToken != nil && k.Resources.Covers(l.Resources...) {
					now.Leases[i].Token = max(l.Token, orphan)
				}
			}
			now.answered(k.Key)
			*rec = *now
		}); err != nil {
			return err
		}
	}
	return nil
}

// orphanOf releases the lease that an ask got, if any, and returns its token.
func (a *Agent) orphanOf(ctx context.Context, rec *record, k ask) (api.Token, error) {
	live, err := a.live(ctx)
	if err != nil {
		return 0, err
	}
	// Repeating an ask that was never granted would take the resource afresh.
	if !slices.ContainsFunc(slices.Collect(maps.Values(live)), func(l api.Lease) bool {
		resources, _ := parseResources(l.Resources)
		return resources.Overlaps(k.Resources...) && !slices.ContainsFunc(rec.Leases, func(own Lease) bool { return own.Token == l.Token })
	}) {
		return 0, nil
	}
	grant, err := a.send(ctx, k, 0)
	if err == nil {
		_, err = a.Service.Release(ctx, api.ReleaseRequest{LeaseID: grant.LeaseID})
	}
	if err != nil && inDoubt(err) {
		return 0, err
	}
	return grant.Token, nil
}

// abandon releases a lease as best it can. If it cannot, the lease lapses.
func (a *Agent) abandon(ctx context.Context, l Lease) bool {
	ctx, cancel := parting(ctx)
	defer cancel()
	_, err := a.Service.Release(ctx, api.ReleaseRequest{LeaseID: l.ID})
	return err == nil || !inDoubt(err)
}

func parting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), partingTime)
}
