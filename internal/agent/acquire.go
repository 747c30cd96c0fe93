package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// AcquireRequest asks for a lease on all of Resources.
type AcquireRequest struct {
	Resources []string
	// TTL is the service's default if zero.
	TTL, Wait time.Duration
	Purpose   string
	By        Taker
}

// Acquired is a sealed lease, and the state as it was read after the seal.
type Acquired struct {
	api.Lease
	// Reused is true if the holder had the lease already.
	Reused bool `json:"reused"`
	// Previous is who had each resource last.
	Previous []api.Previous `json:"previous"`
	View     View           `json:"view"`
	// Came are the other holders since this one last looked. If it never had,
	// FirstLook is true and they are only the last ones.
	Came      []api.Previous `json:"-"`
	FirstLook bool           `json:"-"`
}

// taken is a lease in the record, and the service's last word on it.
type taken struct {
	lease  Lease
	grant  api.Grant
	reused bool
}

// Acquire takes a lease, seals it and reads the state. It reuses a lease of the
// holder's that covers the request, and widens those that overlap it.
func (a *Agent) Acquire(ctx context.Context, req AcquireRequest) (Acquired, error) {
	resources, err := a.requested(req)
	if err != nil {
		return Acquired{}, err
	}
	if req.By == ByHook {
		if got, ok, err := a.touch(ctx, resources); ok || err != nil {
			return got, err
		}
	}
	var got Acquired
	err = a.acquire(ctx, resources, req, func(t taken) (err error) {
		got, err = a.present(ctx, t, resources)
		return err
	})
	return got, err
}

// touch renews a sealed lease that covers resources, without waiting for a turn.
func (a *Agent) touch(ctx context.Context, resources Resources) (Acquired, bool, error) {
	if err := a.admit(ctx, resources); err != nil {
		return Acquired{}, false, err
	}
	rec, err := a.load()
	l, held := rec.covering(resources...)
	if err != nil || !held || l.Parked || len(resources) == 0 || !slices.Contains(l.SealedIn, a.Project.Root) {
		return Acquired{}, false, err
	}
	renewal, err := a.Service.Renew(ctx, api.RenewRequest{LeaseID: l.ID})
	return Acquired{Lease: renewal.Lease, Reused: true}, err == nil, a.notice(l, err)
}

// acquire takes and seals a lease, and calls then within the same turn.
func (a *Agent) acquire(ctx context.Context, resources Resources, req AcquireRequest, then func(taken) error) error {
	switch {
	case len(resources) == 0:
		return api.Invalidf("resource", "name at least one")
	case req.TTL < 0 || (req.TTL > 0 && req.TTL < time.Millisecond):
		return api.Invalidf("ttl", "%s is too short", req.TTL)
	case req.Wait < 0:
		return api.Invalidf("wait", "%s is negative", req.Wait)
	}
	req.By = cmp.Or(req.By, ByHolder)
	if err := a.admit(ctx, resources); err != nil {
		return err
	}
	if _, err := a.review(ctx); err != nil {
		return err
	}
	began := time.Now()
	return a.turn(ctx, resources, req.Wait+lockLimit, func(rec *record) error {
		if err := a.settle(ctx, rec, resources); err != nil {
			return err
		}
		if waited := time.Since(began); waited > time.Second {
			req.Wait = max(0, req.Wait-waited)
		}
		t, err := a.take(ctx, rec, resources, req)
		if err != nil {
			return err
		}
		defer a.keepAlive(ctx, t.lease)()
		if err := a.seal(ctx, t.lease); err != nil {
			return err
		}
		return then(t)
	})
}

// settle brings rec up to date for resources, at the start of a turn.
func (a *Agent) settle(ctx context.Context, rec *record, resources Resources) error {
	if err := rec.refuse(resources); err != nil {
		return err
	}
	if err := a.recoverAsks(ctx, rec, resources); err != nil {
		return err
	}
	for _, l := range rec.overlapping(resources) {
		if !l.Parked {
			continue
		}
		if err := a.unpark(ctx, l); err != nil {
			return err
		}
		now, err := a.load()
		if err != nil {
			return err
		}
		*rec = *now
	}
	return nil
}

func (a *Agent) take(ctx context.Context, rec *record, resources Resources, req AcquireRequest) (taken, error) {
	if l, held := rec.covering(resources...); held {
		return a.reuse(ctx, l, req)
	}
	k := ask{Resources: resources, TTLMs: req.TTL.Milliseconds(), Purpose: req.Purpose}
	if own := rec.overlapping(resources); len(own) > 0 {
		return a.widen(ctx, own, k, req)
	}
	grant, err := a.request(ctx, &k, req.Wait)
	if err != nil {
		return taken{}, err
	}
	return a.keep(k, grant, req.By)
}

func (a *Agent) reuse(ctx context.Context, l Lease, req AcquireRequest) (taken, error) {
	renew := api.RenewRequest{LeaseID: l.ID}
	if req.By == ByHolder || req.By == l.By {
		renew.TTLMs = req.TTL.Milliseconds()
	}
	renewal, err := a.Service.Renew(ctx, renew)
	if err != nil {
		return taken{}, a.learn(l, err)
	}
	l.TTLMs, l.By = renewal.TTLMs, longerLived(l.By, req.By)
	err = a.updateLease(l.ID, func(now *Lease) { now.TTLMs, now.By = l.TTLMs, l.By })
	return taken{lease: l, grant: api.Grant{Lease: renewal.Lease}, reused: true}, err
}

// longerLived keeps a command from releasing a lease that another relies on.
func longerLived(a, b Taker) Taker {
	order := []Taker{ByRun, ByHook, ByHolder}
	return order[max(slices.Index(order, a), slices.Index(order, b), 0)]
}

// keep puts a grant in the record, in place of the leases that it continues.
func (a *Agent) keep(k ask, grant api.Grant, by Taker, continued ...Lease) (taken, error) {
	l := Lease{
		ID: grant.LeaseID, Ref: rand.Text(), Resources: k.Resources, Token: grant.Token,
		TTLMs: grant.TTLMs, Purpose: grant.Purpose, By: by,
	}
	for _, old := range continued {
		l.Ref, l.IdleCalls, l.By = old.Ref, old.IdleCalls, longerLived(l.By, old.By)
	}
	return taken{lease: l, grant: grant}, a.update(func(rec *record) {
		for _, old := range continued {
			rec.drop(old.ID)
		}
		rec.answered(k.Key)
		rec.Leases = append(rec.Leases, l)
	})
}
