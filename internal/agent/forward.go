package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/forward"
	"github.com/leasefence/leasefence/internal/disk"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/text"
)

// historyAge is how long the service keeps its history by default.
const historyAge = 7 * 24 * time.Hour

// commitPattern keeps what another client reported from reaching git as an option.
var commitPattern = text.Pattern(`^[0-9a-f]{7,64}$`)

// goForward keeps a command off a forward-only resource if the checkout lacks the
// commit last run there, and otherwise records this one. That comes before the
// command starts, since one that fails or is killed may have done its work.
func (r *Run) goForward(ctx context.Context, a *Agent, req RunRequest) error {
	type use struct {
		lease    holder.Lease
		resource api.Resource
	}
	var uses []use
	for _, l := range r.Leases {
		for _, resource := range a.forwardOnly(l, req) {
			uses = append(uses, use{l, resource})
		}
	}
	if len(uses) == 0 {
		return nil
	}
	checkout, err := forward.Open(ctx, a.Project.Root, a.Project.Remote)
	if err != nil && req.TakeOver {
		return nil
	} else if err != nil {
		return api.Errorf(api.CodeInvalid, "%q is forward_only, and this folder has no commit to compare (%v). "+
			"Run it from a git checkout, or with --take-over", uses[0].resource, err)
	}
	work := a.command().where()
	work.Action, work.Commit = api.ActionRun, checkout.Head
	for i := 0; i < len(uses) && !req.TakeOver; i++ {
		err := a.checkForward(ctx, checkout, uses[i].resource)
		if refusal, fenced := holder.RefusalOf(err); fenced {
			work.Rival = refusal.CurrentHolder
			_, _ = a.Service.Report(ctx, api.ReportRequest{
				LeaseID: uses[i].lease.ID, Resource: refusal.Resource, Type: api.EventFenced, Reason: refusal.Reason,
				Detail: fmt.Sprintf("run %.100q from the older commit %.12s", req.program(), checkout.Head), Work: work,
			})
		}
		if err != nil {
			return err
		}
	}
	detail := fmt.Sprintf("started %.100q from commit %.12s", req.program(), checkout.Head)
	if checkout.Dirty(ctx) {
		detail += ", with uncommitted changes"
		r.Warnings = append(r.Warnings, fmt.Sprintf("this checkout has uncommitted changes, which the next run on %q may undo: "+
			"only its commit is recorded", uses[0].resource))
	}
	for _, u := range uses {
		event, err := a.Service.Report(ctx, api.ReportRequest{
			LeaseID: u.lease.ID, Resource: u.resource.Name, Type: api.EventWrite, Detail: detail, Work: work,
		})
		if err == nil {
			err = disk.Note(a.folder.LastRun(a.address, u.resource.Key), event)
		}
		if err != nil {
			return fmt.Errorf("recording the commit that runs on %q: %w", u.resource, err)
		}
	}
	return nil
}

// forwardOnly returns the forward-only resources that a command may change under a
// lease, or the parts of them.
func (a *Agent) forwardOnly(l holder.Lease, req RunRequest) (found holder.Resources) {
	if l.Shared || req.Shared {
		return nil
	}
	// A lease that the holder had already may be wider than what the run asked for.
	asked := l.Resources
	if named, _ := a.resolve(req.Resources); len(named) > 0 {
		asked = named
	}
	for _, entry := range a.Project.Resources {
		for _, r := range asked {
			if r.Covers(entry.Resource) {
				r = entry.Resource
			}
			if entry.ForwardOnly && entry.Covers(r) && l.Resources.Overlaps(r) {
				found = found.With(r)
			}
		}
	}
	return found
}

func (a *Agent) checkForward(ctx context.Context, checkout forward.Checkout, r api.Resource) error {
	const rollback = "Only if the user wants it rolled back, add --take-over to `leasefence run`."
	last, remembered, err := a.lastRun(ctx, r)
	if err != nil {
		return err
	}
	refusal := api.Refusal{Reason: api.ReasonChanged, Resource: r.Name, CurrentToken: last.Token, CurrentHolder: last.Holder}
	if commit := last.Work.Commit; commit != "" {
		has, err := checkout.Has(ctx, commit)
		if err != nil {
			return api.Errorf(api.CodeUnavailable, "cannot tell whether this checkout has commit %s, which was last run on %q: %v. "+
				"Run `git fetch --unshallow`, and try again", commit, r, err)
		}
		if !has {
			if subject := checkout.Subject(ctx, commit); subject != "" {
				commit += fmt.Sprintf(" (%.100q)", subject)
			}
			cause := fmt.Sprintf("the command did not start, because it would take %q back. This checkout lacks commit %s, "+
				"which %.200q ran there at %s%s.", r, commit, last.Holder, last.At.UTC().Format(time.RFC3339), last.Work.Where())
			advice := fmt.Sprintf("If that commit has your work, stop. Otherwise bring it in once it is pushed: "+
				"`git fetch && git merge %.12s`. %s", last.Work.Commit, rollback)
			if last.Holder == a.Holder {
				advice = fmt.Sprintf("That run was yours. If this checkout replaces the commit, as after an amend, or the user wants it "+
					"rolled back, add --take-over to `leasefence run`. Otherwise bring it in: `git merge %.12s`.", last.Work.Commit)
			}
			return api.Refuse(refusal, cause, "A retry is refused too. "+advice)
		}
	}
	// What the history has forgotten is older than the history, and most likely on the default branch.
	if !remembered {
		if commit := checkout.Outdated(ctx, historyAge); commit != "" {
			return api.Refuse(refusal, fmt.Sprintf("the command did not start, because it may take %q back. The history has no run there, "+
				"and this checkout is behind commit %s of the default branch, which is older than the history.", r, commit),
				"A retry is refused too. Pull first. "+rollback)
		}
	}
	return nil
}

// lastRun returns the run on r under the newest lease, from the history or, if that
// no longer remembers one, from this machine's own note.
func (a *Agent) lastRun(ctx context.Context, r api.Resource) (last api.Event, remembered bool, _ error) {
	if err := disk.Load(a.folder.LastRun(a.address, r.Key), &last); err != nil {
		return last, false, err
	}
	// Edits are writes too, and can lie between.
	for _, limit := range []int{20, 1000} {
		page, err := a.Service.Events(ctx, api.EventsQuery{Resource: r.Name, Types: []api.EventType{api.EventWrite}, Tail: true, Limit: limit})
		if err != nil {
			return last, false, err
		}
		for _, e := range page.Events {
			// A stale run may report late.
			if e.Work.Action == api.ActionRun && commitPattern().MatchString(e.Work.Commit) && e.Token >= last.Token {
				last, remembered = e, true
			}
		}
		if remembered || len(page.Events) == 0 {
			break
		}
	}
	return last, remembered, nil
}
