package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/holder"
)

// WriteRequest is one guarded write.
type WriteRequest struct {
	Target guard.Target
	// Detail goes to the timeline with the claim.
	Detail string
	// Do makes the write, with the token checked by the resource. A FENCED from it
	// loses the lease, unless its reason is changed.
	Do func(ctx context.Context, attempt *Attempt) (Outcome, error)
	// Commits is set if the write is a push.
	Commits Commits
	// Alone lets a holder with no lease take one for just this write.
	Alone bool
	// Doomed, if set, returns the refusal that such a write is bound to get.
	Doomed func(last guard.Version) error
}

// Commits is what one push brings to the remote.
type Commits struct {
	// Branch is the remote's, and Commit its new tip.
	Branch, Commit string
	// Beside has the tips of the further branches in an atomic push.
	Beside map[string]string
	// Paths are the files that the new commits change, from the project's root.
	Paths []string
	// Refs is the remote as this push listed it, or nil.
	Refs map[string]string
	// TakeOver is the pusher's word that it means to override others' work.
	TakeOver bool
}

// branch is empty for tags.
func (c Commits) branch() holder.Resources {
	if branch, err := project.BranchResource(c.Branch); err == nil {
		return holder.Resources{branch}
	}
	return nil
}

// Attempt is what a guard needs for a write.
type Attempt struct {
	Fence guard.Fence
	// Last is what the holder last read or wrote at the target, or nil.
	Last guard.Version
	// Pending is what an earlier write intended, if it is unknown whether it
	// landed. A resource found at Pending was put there by this holder.
	Pending guard.Version
	// Check asks the service whether the lease is still current.
	Check func(context.Context) error
	// Intend saves the version that the write is about to make.
	Intend func(next guard.Version) error
}

// Outcome is what a write did. It counts even beside an error, since part of a
// write may have landed.
type Outcome struct {
	// Version is the target's new one, or nil if it did not move.
	Version guard.Version
	// Detail goes to the timeline as a write, unless it is empty.
	Detail string
	// Versions are the migrations that were applied.
	Versions []string
	// Dropped are the commits of others that a push took off its branch.
	Dropped []string
	// Behind goes with a FENCED for changed that the holder can mend without
	// reading the state, as by a pull.
	Behind bool
}

// Write makes a guarded write, if the rules allow it, and returns its token.
func (a *Agent) Write(ctx context.Context, req WriteRequest) (api.Token, error) {
	e := a.pushing(req.Commits)
	goal := holder.Write{Resource: req.Target.Resource, Detail: req.Detail, Touches: a.Project.ProtectedBy(req.Commits.Paths), Alone: req.Alone}
	switch _, isBranch := project.Branch(goal.Resource); {
	case isBranch:
		goal.Action = api.ActionPush
	case req.Target.Kind == fileKind:
		goal.Action = api.ActionEdit
		if path, err := filepath.Rel(a.Project.Root, req.Target.Place); err == nil {
			e.writing = filepath.ToSlash(path)
		}
	default:
		goal.Action = api.ActionRun
		if err := e.tie(ctx, goal.Resource); err != nil {
			return 0, err
		}
	}
	e.write = &req
	wrote := e.host().Run(ctx, goal)
	return wrote.Lease.Token, withWait(wrote.Err, a.waitLine(goal.Resource, goal.Action))
}

// Cleared is the check for a push that needs no lease. It is FENCED if the holder
// has lost one, or has not seen what others did to the protected files that it changes.
func (a *Agent) Cleared(ctx context.Context, commits Commits) error {
	goal := holder.Clear{Branch: commits.branch(), Touches: a.Project.ProtectedBy(commits.Paths)}
	if len(goal.Touches) == 0 {
		return a.upkeep(ctx, goal).Err
	}
	return a.pushing(commits).host().Run(ctx, goal).Err
}

// Pushed puts such a push into the history of its branch and of what it touched, once it has landed.
func (a *Agent) Pushed(ctx context.Context, commits Commits, detail string) {
	if touches := a.Project.ProtectedBy(commits.Paths); len(touches) > 0 {
		e := a.pushing(commits)
		e.landed = true
		e.host().Run(ctx, holder.Pushed{
			Branch: commits.branch(), Touches: touches, Detail: detail, Work: api.Work{Branch: commits.Branch, Commit: commits.Commit},
		})
	}
}

func (a *Agent) pushing(commits Commits) *command {
	e := a.command()
	e.commits, e.tree.Listed = commits, commits.Refs
	return e
}

func (e *command) loadLastRead() (err error) {
	e.last, err = e.LastRead(e.write.Target)
	return err
}

func (e *command) precheck() error {
	if err := e.loadLastRead(); err != nil || e.write.Doomed == nil {
		return err
	}
	return e.write.Doomed(e.last.Version)
}

func (e *command) commit(ctx context.Context, l holder.Lease) holder.Event {
	target, last := e.write.Target, e.last
	note := func(version, pending guard.Version) error {
		return e.folder.UpdateLastRead(keyOf(target), func(*holder.State, holder.LastRead) holder.LastRead {
			return holder.LastRead{Version: version, Pending: pending}
		})
	}
	outcome, err := e.write.Do(ctx, &Attempt{
		Fence: e.fence(l), Last: last.Version, Pending: last.Pending, Check: e.checker(l),
		Intend: func(next guard.Version) error { return note(last.Version, next) },
	})
	if outcome.Version != nil {
		if unsaved := note(outcome.Version, nil); unsaved != nil {
			err = errors.Join(err, fmt.Errorf("the write to %q was made, but: %w", target.Resource, unsaved))
		}
	}
	if outcome.Detail != "" && e.writing != "" {
		e.edited = append(e.edited, e.writing)
	}
	work := api.Work{Branch: e.commits.Branch, Commit: e.commits.Commit, Versions: outcome.Versions, Dropped: outcome.Dropped}
	return holder.Event{Err: err, Wrote: outcome.Detail, Behind: outcome.Behind, Work: holder.Work{Work: work}}
}
