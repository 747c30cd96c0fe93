package git

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// How far back Around looks, and how many changes and commits of each it names.
const (
	aroundSteps   = 10_000
	aroundChanges = 50
	aroundCommits = 3
)

// Bypass is a change to a branch that no guarded push made.
type Bypass struct {
	Branch string `json:"branch"`
	// Old and New are the branch's SHAs; empty means absent.
	Old string `json:"old"`
	New string `json:"new"`
	// It happened between After and Before, by the clocks of those who wrote the
	// fence. Before is zero if no holder has come since.
	After  time.Time `json:"after"`
	Before time.Time `json:"before,omitzero"`
	// Token and Holder are the last lease sealed before it, not who made it.
	Token  api.Token `json:"token"`
	Holder string    `json:"holder"`
	// Commits is what New added, and Rewritten is set if it lacks Old. Both are
	// known only while the commits can still be had.
	Commits   Commits `json:"commits,omitzero"`
	Rewritten bool    `json:"rewritten,omitzero"`
	// Harmless is set if it lost no commit: the branch was created, moved forward,
	// or deleted after a merge into the default branch.
	Harmless bool `json:"harmless,omitzero"`
}

// String says in a line what changed.
func (c Bypass) String() string {
	verb := "moved"
	switch {
	case c.Harmless && c.New == "":
		return fmt.Sprintf("%q was merged and deleted (was %s)", c.Branch, short(c.Old))
	case c.Harmless && len(c.Commits.Newest) > 0:
		return fmt.Sprintf("%s arrived on %q, the newest %s", plural(c.Commits.Count, "commit"), c.Branch, c.Commits.Newest[0])
	case c.New == "":
		verb = "deleted"
	case c.Old == "":
		verb = "created"
	case c.Rewritten:
		verb = "rewritten"
	}
	line := fmt.Sprintf("%q was %s around the guard: %s -> %s", c.Branch, verb, cmp.Or(c.Old, "absent"), cmp.Or(c.New, "absent"))
	if len(c.Commits.Newest) > 0 {
		line += fmt.Sprintf(" (%s, the newest %s)", plural(c.Commits.Count, "commit"), c.Commits.Newest[0])
	}
	return line
}

// Bypasses is Around for a resource. One that is no branch has none.
func Bypasses(ctx context.Context, p *project.Project, r api.Resource) ([]Bypass, error) {
	branch, err := BranchOf(p, r)
	if branch == nil {
		return nil, err
	}
	return branch.Around(ctx)
}

// Around returns the changes to the branch that went around the guard, oldest
// first: wherever it is not at the SHA that the step before recorded. Several
// between two steps show as one, and one that was undone by then does not show.
// A branch with no fence has no record, and so none. It asks no service.
func (b *Branch) Around(ctx context.Context) ([]Bypass, error) {
	seen, err := b.observe(ctx)
	if err != nil || seen.tip.ID == "" {
		return nil, err
	}
	steps, err := fenceref.Walk(ctx, b.remote.git, seen.tip.ID, aroundSteps)
	if err != nil {
		return nil, err
	}
	var spelled []string
	for _, step := range steps {
		if step.Ref != b.ref && step.Ref != seen.tip.Ref && !slices.Contains(spelled, step.Ref) {
			spelled = append(spelled, step.Ref)
		}
	}
	if spelled != nil {
		refs, err := b.remote.list(ctx, spelled...)
		if err != nil {
			return nil, err
		}
		maps.Copy(seen.heads, b.spellings(refs))
	}
	changes := bypasses(steps, seen.heads)
	changes = changes[max(0, len(changes)-aroundChanges):]
	// Fetching the newest brings most of the others.
	for i := range slices.Backward(changes) {
		b.remote.describe(ctx, &changes[i])
	}
	return changes, nil
}

func bypasses(newestFirst []fenceref.Step, heads map[string]string) []Bypass {
	var changes []Bypass
	note := func(last fenceref.Step, old, found string, before time.Time) {
		changes = append(changes, Bypass{
			Branch: branchName(last.Ref), Old: old, New: found, After: last.At, Before: before, Token: last.Token, Holder: last.Holder,
		})
	}
	compare := func(last fenceref.Step, found string, before time.Time) {
		if found != last.New && (last.Kind != fenceref.Intent || found != last.Old) {
			note(last, last.New, found, before)
		}
	}
	// For each ref, its last step and the one before that.
	last, earlier := map[string]fenceref.Step{}, map[string]fenceref.Step{}
	for _, step := range slices.Backward(newestFirst) {
		previous, known := last[step.Ref]
		switch {
		case step.Kind == fenceref.Found && earlier[step.Ref].Token != 0:
			note(earlier[step.Ref], step.Old, step.New, previous.At)
		case known && step.Kind != fenceref.Found:
			compare(previous, step.Old, step.At)
		}
		earlier[step.Ref], last[step.Ref] = previous, step
	}
	for _, ref := range slices.Sorted(maps.Keys(last)) {
		compare(last[ref], heads[ref], time.Time{})
	}
	return changes
}

// describe adds what it can: the remote may have pruned either end.
func (r *Remote) describe(ctx context.Context, change *Bypass) {
	q := r.inquire()
	q.obtain(ctx, change.New)
	if q.obtain(ctx, change.Old); change.New != "" {
		change.Commits = q.commits(ctx, change.New, []string{change.Old}, aroundCommits)
		kept := q.contains(ctx, change.New, change.Old)
		change.Harmless, change.Rewritten = q.err == nil && kept, q.err == nil && !kept
	} else if trunk := r.trunk(ctx); trunk != "" && trunk != fenceref.Heads+change.Branch {
		refs, _ := r.list(ctx, trunk)
		q.obtain(ctx, refs[trunk])
		change.Harmless = q.contains(ctx, refs[trunk], change.Old)
	}
}
