package git

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// shownHarm is how many commits a refusal names.
const shownHarm = 5

// harm is what a push does to the commits of others.
type harm struct {
	dropped, undone []change
	// rewrites is set for any push but a fast-forward.
	rewrites bool
	// rival is the holder who pushed the first of them, if that is known.
	rival string
}

func (h harm) all() []change { return slices.Concat(h.dropped, h.undone) }
func (h harm) none() bool    { return len(h.dropped)+len(h.undone) == 0 }

func (h harm) String() string {
	var parts []string
	if len(h.dropped) > 0 {
		parts = append(parts, "drop "+commitsOf(h.dropped, shownHarm).summary())
	}
	if len(h.undone) > 0 {
		parts = append(parts, "undo, without saying so, "+commitsOf(h.undone, shownHarm).summary())
	}
	return strings.Join(parts, ", and ")
}

func commitsOf(changes []change, shown int) Commits {
	commits := Commits{Count: len(changes)}
	for _, c := range changes[:min(len(changes), shown)] {
		commits.Newest = append(commits.Newest, c.Commit)
	}
	return commits
}

// summary counts and names the commits within a sentence.
func (c Commits) summary() string {
	var names []string
	for _, commit := range c.Newest {
		names = append(names, commit.String())
	}
	if rest := c.Count - len(c.Newest); rest > 0 {
		names = append(names, fmt.Sprintf("and %d more", rest))
	}
	return plural(c.Count, "commit") + " (" + strings.Join(names, "; ") + ")"
}

// Pusher is who a push is from.
type Pusher struct {
	Holder string
	// TakeOver allows dropping or undoing others' commits.
	TakeOver bool
	// Rival, if set, reports whether a holder who last pushed from this same work tree
	// at some time has been active since this one began. Otherwise its work is handed on.
	Rival func(holder string, at time.Time) bool
}

// review is one move of a branch, being judged for what it does to others' commits.
type review struct {
	*inquiry
	Move
	Pusher
	// record returns who pushed what, oldest first. It is nil for a branch that has
	// no guard.
	record func(context.Context) ([]fenceref.Step, error)
	// found is looked up only if a commit is at stake.
	found *owners
}

func (v *review) assess(ctx context.Context) (h harm, _ error) {
	if v.Old == "" || v.Old == v.New {
		return h, nil
	}
	added, forward := v.incoming(ctx, v.Move)
	var excused map[string]bool
	if h.rewrites = !forward; h.rewrites && v.err == nil {
		h.dropped, excused = v.lost(ctx)
	}
	if v.record != nil && v.New != "" && len(h.dropped) == 0 {
		h.undone = v.undone(ctx, added, h.rewrites, excused)
	}
	for _, c := range slices.Backward(h.all()) {
		if step := v.owners(ctx).bringer(c); step.Holder != "" && step.Holder != v.Holder {
			h.rival = step.Holder
		}
	}
	return h, v.err
}

// Check judges a push that takes no lease. It is FENCED if the move would lose
// another's commit, and after a take-over it says what is displaced. It asks the
// remote only for commits, and only if the move rewrites or deletes a branch.
func (r *Remote) Check(ctx context.Context, move Move, pusher Pusher, guarded, dryRun bool) (*Displaced, error) {
	if !strings.HasPrefix(move.Ref, fenceref.Heads) {
		return nil, nil
	}
	v := &review{inquiry: r.inquire(), Move: move, Pusher: pusher}
	if guarded {
		b, err := r.Branch(branchName(move.Ref))
		if err != nil {
			return nil, err
		}
		seen, err := b.observe(ctx)
		if err != nil {
			return nil, err
		}
		v.record = b.record(seen.tip)
	}
	h, err := v.assess(ctx)
	switch {
	case err != nil || h.none() || pusher.TakeOver && dryRun:
		return nil, err
	case !pusher.TakeOver:
		return nil, v.refuse(ctx, h, 0, "`-o take-over`")
	}
	return r.keep(ctx, move.Old, h, false)
}

// refuse says whose commits are at stake, and the one command that comes next.
func (v *review) refuse(ctx context.Context, h harm, token api.Token, flag string) error {
	resource, who := fenceref.ResourcePrefix+branchName(v.Ref), "someone else"
	if h.rival != "" {
		who = fmt.Sprintf("%q", api.Clip(h.rival, 256))
	}
	cause := fmt.Sprintf("this push to %q would %s, which %s put there. Nothing was pushed.", resource, h, who)
	if shallow, _ := v.remote.git.Run(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" && len(h.dropped) > 0 {
		cause += " This clone is shallow: if they are in history that it lacks, `git fetch --unshallow` will show that."
	}
	advice := "Keep them with `" + v.restoring(h) + "`, and push again."
	switch {
	case v.New == "":
		advice = "They were never merged, so leave the branch."
	case v.record != nil && len(h.dropped) > 0:
		advice = "Call read_state (in a shell: `leasefence state " + api.ShellResource(resource) + "`) and re-plan from what it shows: " +
			"if your goal is already met, report that and stop, and otherwise build on them."
	}
	if advice += " Only if you were told to discard them, use "; v.New != "" {
		advice += "`git revert`, or "
	}
	refusal := api.Refusal{Reason: api.ReasonChanged, Resource: resource, Token: token, CurrentHolder: h.rival}
	return marked{api.Refuse(refusal, cause, advice+flag+"."), ErrHarm}
}

// restoring returns the command that brings the commits at stake into the local branch.
func (v *review) restoring(h harm) string {
	all, from := h.all(), api.ShellQuote(v.remote.name)+" "+api.ShellQuote(v.Ref)
	switch {
	case slices.ContainsFunc(h.dropped, func(c change) bool { return len(c.parents) > 1 }):
		return "git pull --no-rebase --no-edit " + from
	case len(all) > shownHarm && len(h.undone) == 0:
		return "git pull --rebase " + from
	}
	command := "git cherry-pick"
	if slices.ContainsFunc(h.dropped, func(c change) bool { return len(c.files) == 0 }) {
		command += " --allow-empty"
	}
	for _, c := range slices.Backward(all) {
		command += " " + short(c.SHA)
	}
	return command
}
