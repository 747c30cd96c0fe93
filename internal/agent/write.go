package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
)

// WriteRequest is one guarded write.
type WriteRequest struct {
	Target guard.Target
	// Detail goes to the timeline with the claim.
	Detail string
	// Do makes the write, with the token checked by the resource. A FENCED from it
	// loses the lease, unless its reason is changed.
	Do func(ctx context.Context, attempt *Attempt) (Outcome, error)
	// Touches are the other protected resources that the write changes.
	Touches []api.Resource
	// Alone lets a holder with no lease take one for just this write.
	Alone bool
	// Doomed, if set, returns the refusal that such a write is bound to get.
	Doomed func(last guard.Version) error
}

// Attempt is what a guard needs for a write.
type Attempt struct {
	Fence guard.Fence
	// Last is what the holder last read or wrote at the site, or nil.
	Last guard.Version
	// Pending is what an earlier write intended, if nobody learned whether it
	// landed. A resource found at Pending was put there by this holder.
	Pending guard.Version

	intend func(guard.Version) error
}

// Intend saves the version that the write is about to make.
func (at *Attempt) Intend(next guard.Version) error { return at.intend(next) }

// Outcome is what a write did. It counts even beside an error, since part of a
// write may have landed.
type Outcome struct {
	// Version is the site's new one, or nil if it did not move.
	Version guard.Version
	// Detail goes to the timeline as a write, unless it is empty.
	Detail string
	// Behind goes with a FENCED for changed that the holder can mend without
	// reading the state, as by a pull.
	Behind bool
}

// Cleared is FENCED if another holder had one of the resources since this one looked.
func (a *Agent) Cleared(context.Context, []api.Resource) error { return a.Unread() }

// Write makes a guarded write and returns its token. It applies the
// fenced-then-read rule, unparks, claims, calls Do, and records what came of it.
func (a *Agent) Write(ctx context.Context, req WriteRequest) (api.Token, error) {
	resources := Resources{req.Target.Resource}
	if err := a.admit(ctx, resources); err != nil {
		return 0, err
	}
	// A holder that slept through the loss of one lease is stale in all its plans.
	if rec, err := a.load(); err != nil {
		return 0, err
	} else if slices.ContainsFunc(rec.Leases, func(l Lease) bool { return !l.Resources.Covers(req.Target.Resource) }) {
		if _, err := a.review(ctx); err != nil {
			return 0, err
		}
	}
	var token api.Token
	err := a.turn(ctx, resources, lockLimit, func(rec *record) (err error) {
		if err := a.settle(ctx, rec, resources); err != nil {
			return err
		}
		l, held := rec.covering(resources...)
		switch {
		case held:
			token = l.Token
			return a.write(ctx, l, req)
		case req.Alone:
			token, err = a.writeAlone(ctx, req)
			return err
		}
		return a.noLease(req.Target.Resource)
	})
	return token, err
}

func (a *Agent) write(ctx context.Context, l Lease, req WriteRequest) error {
	if err := a.claim(ctx, l, req.Target.Resource, req.Detail); err != nil {
		return a.learn(l, err)
	}
	defer a.keepAlive(ctx, l)()
	if err := a.seal(ctx, l); err != nil {
		return err
	}
	err := a.attempt(ctx, l, req)
	if refusal, _ := refusalOf(err); refusal.Reason != api.ReasonChanged {
		if errors.Is(err, api.ErrFenced) {
			// The service may not know, as after a loss of data, and would go on
			// holding the resource for a lease that nobody can use.
			defer a.abandon(ctx, l)
		}
		return a.learn(l, err)
	}
	if req.Target.Pinned && a.abandon(ctx, l) {
		addFact(err, "Your lease on "+Quote(l.Resources.Names())+" is now released.")
		err = errors.Join(err, a.update(func(rec *record) { rec.drop(l.ID) }))
	}
	return err
}

func (a *Agent) claim(ctx context.Context, l Lease, r api.Resource, detail string) error {
	_, err := a.Service.Claim(ctx, api.ClaimRequest{LeaseID: l.ID, Resource: r.Name, Detail: api.Clip(detail, api.MaxTextBytes)})
	return err
}

// attempt calls the guard, and records what it did.
func (a *Agent) attempt(ctx context.Context, l Lease, req WriteRequest) error {
	site := req.Target
	last, err := a.seenAt(site)
	if err != nil {
		return err
	}
	outcome, err := req.Do(ctx, &Attempt{
		Fence: a.fence(l), Last: last.Version, Pending: last.Pending,
		intend: func(next guard.Version) error { return a.updateSeen(site, func(s *seen) { s.Pending = next }) },
	})
	var unsaved error
	if outcome.Version != nil {
		if unsaved = a.updateSeen(site, func(s *seen) { s.Version, s.Pending = outcome.Version, nil }); unsaved != nil {
			unsaved = fmt.Errorf("the write to %q was made, but: %w", site.Resource, unsaved)
		}
	}
	if refusal, _ := refusalOf(err); refusal.Reason == api.ReasonChanged && !outcome.Behind {
		unsaved = errors.Join(unsaved, a.update(func(rec *record) { rec.Changed = rec.Changed.with(site.Resource) }))
	}
	a.report(ctx, l, site.Resource, outcome.Detail, err)
	return errors.Join(err, unsaved)
}

// report tells the timeline what a resource did. That has happened whether or
// not the service hears of it, so a failure here is not the write's.
func (a *Agent) report(ctx context.Context, l Lease, r api.Resource, written string, answer error) {
	ctx, cancel := parting(ctx)
	defer cancel()
	if written != "" {
		_, _ = a.Service.Report(ctx, api.ReportRequest{
			LeaseID: l.ID, Resource: r.Name, Type: api.EventWrite, Detail: api.Clip(written, api.MaxTextBytes),
		})
	}
	if e, ok := errors.AsType[*api.Error](answer); ok && e.Code == api.CodeFenced {
		_, _ = a.Service.Report(ctx, api.ReportRequest{
			LeaseID: l.ID, Resource: r.Name, Type: api.EventFenced, Reason: e.Reason, Detail: api.Clip(e.Detail, api.MaxTextBytes),
		})
	}
}

// Claim is the early check for a write that no guard makes, such as a harness's
// own edit. Nothing makes that write atomic with it.
func (a *Agent) Claim(ctx context.Context, r api.Resource, detail string) error {
	if err := a.admit(ctx, Resources{r}); err != nil {
		return err
	}
	rec, err := a.load()
	if err != nil {
		return err
	}
	if l, held := rec.covering(r); held && !l.Parked {
		err := a.claim(ctx, l, r, detail)
		if refusal, _ := refusalOf(err); refusal.Reason != api.ReasonReleased {
			return a.learn(l, err)
		}
	}
	// Another command of this holder may be parking or widening the lease.
	return a.turn(ctx, Resources{r}, lockLimit, func(rec *record) error {
		if err := a.settle(ctx, rec, Resources{r}); err != nil {
			return err
		}
		if l, held := rec.covering(r); held {
			return a.learn(l, a.claim(ctx, l, r, detail))
		}
		return a.noLease(r)
	})
}

// Report puts such a write in the timeline, if the holder has a lease on it.
func (a *Agent) Report(ctx context.Context, r api.Resource, detail string) error {
	rec, err := a.load()
	l, held := rec.covering(r)
	if err != nil || !held {
		return err
	}
	_, err = a.Service.Report(ctx, api.ReportRequest{
		LeaseID: l.ID, Resource: r.Name, Type: api.EventWrite, Detail: api.Clip(detail, api.MaxTextBytes),
	})
	return err
}
