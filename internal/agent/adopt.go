package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// Adopt keeps a grant that a harness got over REST, seals it and reads the
// state. The fenced-then-read rule holds for it as for any acquire.
func (a *Agent) Adopt(ctx context.Context, grant api.Grant) (Acquired, error) {
	switch {
	case grant.LeaseID == "":
		return Acquired{}, api.Invalidf("lease_id", "the grant has none; pass the whole reply of POST /v1/acquire")
	case grant.Namespace != "" && grant.Namespace != a.Service.Namespace():
		return Acquired{}, api.Invalidf("namespace", "the grant is in %q, and this command works in %q", grant.Namespace, a.Service.Namespace())
	}
	// The service says what the lease covers, whatever the text passed in says.
	renewal, err := a.Service.Renew(ctx, api.RenewRequest{LeaseID: grant.LeaseID})
	if err != nil {
		return Acquired{}, a.stillborn(grant, err)
	}
	if renewal.Holder != a.Holder {
		return Acquired{}, api.Invalidf("holder", "the grant is for %q, and this command acts for %q; set LEASEFENCE_HOLDER", renewal.Holder, a.Holder)
	}
	grant.Lease = renewal.Lease
	resources, err := parseResources(grant.Resources)
	if err != nil {
		return Acquired{}, err
	}
	var got Acquired
	err = a.turn(ctx, resources, lockLimit, func(rec *record) error {
		t, err := a.adopt(ctx, rec, grant, resources)
		if err != nil {
			return err
		}
		defer a.keepAlive(ctx, t.lease)()
		if err := a.seal(ctx, t.lease); err != nil {
			return err
		}
		got, err = a.present(ctx, t, resources)
		return err
	})
	return got, err
}

// stillborn records the loss of a grant that ended before it was sealed.
func (a *Agent) stillborn(grant api.Grant, answer error) error {
	refusal, fenced := refusalOf(answer)
	resources, _ := parseResources(grant.Resources)
	if !fenced || len(resources) == 0 {
		return answer
	}
	return errors.Join(answer, a.update(func(rec *record) {
		rec.lose(Lease{ID: grant.LeaseID, Resources: resources, Token: grant.Token}, refusal)
	}))
}

func (a *Agent) adopt(ctx context.Context, rec *record, grant api.Grant, resources Resources) (taken, error) {
	if l := rec.lease(grant.LeaseID); l != nil {
		return taken{lease: *l, grant: grant, reused: true}, rec.refuse(resources)
	}
	err := a.update(func(rec *record) {
		for _, l := range rec.overlapping(resources) {
			// A lease that this very grant follows was not lost to anyone.
			if follows(grant, l) {
				rec.drop(l.ID)
			} else if l.Parked {
				rec.lose(l, api.Refusal{Reason: api.ReasonSuperseded})
			}
		}
	})
	if err == nil {
		_, err = a.review(ctx)
	}
	if err == nil {
		if rec, err = a.load(); err == nil {
			err = rec.refuse(resources)
		}
	}
	if errors.Is(err, api.ErrFenced) {
		a.abandon(ctx, Lease{ID: grant.LeaseID})
	}
	if err != nil {
		return taken{}, err
	}
	return a.keep(ask{Resources: resources}, grant, ByHolder)
}

func follows(grant api.Grant, l Lease) bool {
	return slices.ContainsFunc(grant.Previous, func(p api.Previous) bool { return p.Token == l.Token && p.State != api.StateRevoked }) &&
		!slices.ContainsFunc(grant.Previous, func(p api.Previous) bool {
			r, _ := api.ParseResource(p.Resource)
			return p.Token > l.Token && l.Resources.Overlaps(r)
		})
}
