package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
)

// maxSealed bounds the leases whose fences one revoke raises.
const maxSealed = 100

// Revoked is the leases that an operator ended, and how far their holders are shut out.
type Revoked struct {
	api.LeaseList
	// Sealed says what can no longer write, and Unsealed what still can, and why.
	Sealed   []string `json:"sealed"`
	Unsealed []string `json:"unsealed"`
}

// Revoke ends leases, and seals what this machine and this checkout can reach.
func (a *Agent) Revoke(ctx context.Context, req api.RevokeRequest) (Revoked, error) {
	ended, err := a.Service.Revoke(ctx, req)
	r := Revoked{LeaseList: ended, Sealed: []string{}, Unsealed: []string{}}
	writers := slices.DeleteFunc(slices.Clone(ended.Leases), func(l api.Lease) bool { return l.Mode == api.ModeShared })
	for i, l := range writers {
		resources, _ := holder.Parse(l.Resources...)
		r.endCommands(ctx, a, l.Token+1, resources)
		if a.Project.Marked && i < maxSealed {
			r.raiseFences(ctx, a, l.Token+1, resources)
		}
	}
	if len(writers) > 0 && !a.Project.Marked {
		r.unsealed("files, branches and databases", errors.New("this folder is in no checkout"))
	} else if len(writers) > maxSealed || ended.MoreLeases > 0 {
		r.unsealed("the other leases", fmt.Errorf("one revoke seals the first %d", maxSealed))
	}
	return r, err
}

func (r *Revoked) unsealed(what string, why error) {
	r.Unsealed = append(r.Unsealed, fmt.Sprintf("%s: %v", what, why))
}

func (r *Revoked) endCommands(ctx context.Context, a *Agent, token api.Token, resources holder.Resources) {
	found, err := a.processes().Seal(ctx, token, resources...)
	if err != nil {
		r.unsealed(resources.String(), err)
	}
	for _, stale := range found {
		if stale.OutOfReach {
			r.unsealed(stale.String(), errors.New("its processes cannot be seen from here"))
		} else if stale.Ended {
			r.Sealed = append(r.Sealed, stale.String()+", which was ended")
		}
	}
}

// raiseFences seals under a reader's lease. That shuts out the last writer with a
// token that no writer will get, and leaves the revoke as what the next one is shown.
func (r *Revoked) raiseFences(ctx context.Context, a *Agent, token api.Token, resources holder.Resources) {
	grant, err := a.Service.Acquire(ctx, api.AcquireRequest{
		Resources: resources.Names(), Mode: api.ModeShared, Holder: fit(a.Holder + "#revoke"), Purpose: "seal after a revoke",
	})
	if errors.Is(err, api.ErrHeld) {
		err = errors.New("another holder is next, and seals as it takes over")
	}
	if err != nil {
		r.unsealed(resources.String(), err)
		return
	}
	defer func() {
		parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_, _ = a.Service.Release(parting, api.ReleaseRequest{LeaseID: grant.LeaseID})
	}()
	fence := a.fence(holder.Lease{ID: grant.LeaseID, Token: token, Shared: true})
	// A lease on the files alone may have had another holder beside it, in the database.
	databases := slices.ContainsFunc(resources, holder.IsTie)
	if !databases && slices.ContainsFunc(resources, a.hasDatabase) {
		r.unsealed("the database of "+resources.String(), errors.New("the lease did not name it, and the next run there seals it"))
	}
	targets, err := a.sealedBy(ctx, resources, databases)
	if err != nil {
		r.unsealed(resources.String(), err)
	}
	for _, t := range targets {
		what := fmt.Sprintf("%q (%s)", t.Resource, t.Kind)
		err := t.Guard.Seal(ctx, fence)
		if refusal, fenced := holder.RefusalOf(err); err == nil || (fenced && refusal.CurrentToken >= fence.Token) {
			r.Sealed = append(r.Sealed, what)
		} else {
			r.unsealed(what, err)
		}
	}
}
