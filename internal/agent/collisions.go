package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/state"
	"github.com/leasefence/leasefence/internal/agent/worktree"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/migration/conflict"
)

// This file is what an edit, a generated file and a push do about migrations that collide.

// findRivals starts the look for those of the files that an edit is to make. It waits for
// the remote, so it goes on beside the rest, in a tree of its own.
func (e *command) findRivals(ctx context.Context) {
	if paths := e.starting; len(e.migrationsAmong(paths)) > 0 {
		e.starting, e.finder = nil, e.command()
		e.finding.Go(func() { e.found = e.finder.rivals(ctx, paths) })
	}
}

// collisions returns the migrations in r that collide with one that the command is about to write.
func (e *command) collisions(r api.Resource) (changes []api.Change) {
	if e.finding.Wait(); e.finder != nil {
		// The remote is not asked twice.
		e.tree = e.finder.tree
	}
	for _, u := range e.found {
		if u.Collides != "" && e.tree.Within(r, fileOf(u.Change).Path) {
			changes = append(changes, u.Change)
		}
	}
	return changes
}

// explainCollision adds to the refusal of an edit which migration is in its way.
func (e *command) explainCollision(err error) {
	refusal, fenced := errors.AsType[*api.Error](err)
	if !fenced || refusal.Reason != api.ReasonChanged {
		return
	}
	for _, u := range slices.Backward(e.found) {
		if u.Collides != "" && slices.ContainsFunc(refusal.Changes, func(c api.Change) bool {
			return slices.ContainsFunc(c.Work.Files, func(f api.File) bool { return f.Path == fileOf(u.Change).Path })
		}) {
			refusal.Detail += " " + u.sentence()
			_ = refusal.Advise(collisionAdvice + " This edit is not refused again, but a push is, once the other is merged and until one of them is moved.")
			return
		}
	}
}

const collisionAdvice = "Read that migration, and check first whether your change is still needed. If it is not, report that and stop. " +
	"If it is, put yours after it: take a later number or, where migrations name their parents, build on its branch."

func (u UnmergedView) sentence() string {
	where := "is not merged yet"
	if u.Merged {
		where = "is on the default branch, which you have not pulled"
	}
	return fmt.Sprintf("Your %q collides with %q, which %s.", u.Collides, fileOf(u.Change).Path, where)
}

// unmerged tells the newest, but none that the view has told as news.
func (v View) unmerged(p *page) {
	told := map[[2]string]bool{}
	for _, change := range v.Changes {
		for _, f := range change.Work.Files {
			told[[2]string{f.Path, f.Blob}] = true
		}
	}
	rest := slices.DeleteFunc(slices.Clone(v.Unmerged), func(u UnmergedView) bool {
		return told[[2]string{fileOf(u.Change).Path, fileOf(u.Change).Blob}]
	})
	if len(rest) == 0 {
		return
	}
	p.line("Migrations of others that your checkout lacks. Do not repeat their work:")
	if more := len(rest) - shownUnmerged; more > 0 {
		p.line("  %d older ones are in `leasefence state FOLDER --json`, and then:", more)
		rest = rest[more:]
	}
	for _, u := range rest {
		if p.change(u.ChangeView); u.Collides != "" {
			p.line("    %s", u.sentence())
		}
	}
}

// startedKey marks, among what a work tree knows, a migration of its own whose rivals were shown.
func startedKey(path string) string { return "started " + path }

// afterGenerator returns what the model must be told of the migrations that have appeared in
// the work tree, but for those that it was told of before it wrote them.
func (e *command) afterGenerator(ctx context.Context) string {
	var made []string
	for _, r := range e.protected() {
		record := e.record(r)
		var keys []string
		for _, path := range slices.Sorted(maps.Keys(record.Files)) {
			isNew := record.Files[path].Base == "" && record.Files[path].Blob != "" && len(e.migrationsAmong([]string{path})) > 0
			if isNew && !slices.Contains(record.Shown.Known, startedKey(path)) {
				if keys = append(keys, startedKey(path)); !slices.Contains(e.edited, path) {
					made = append(made, path)
				}
			}
		}
		if len(keys) > 0 {
			e.folder.UpdateRecord(e.Project.Root, r.Key, func(record *state.Record) { record.Shown.Add(holder.Shown{Known: keys}) })
		}
	}
	var p page
	view := View{Unmerged: e.rivals(ctx, made)}
	if view.unmerged(&p); slices.ContainsFunc(view.Unmerged, func(u UnmergedView) bool { return u.Collides != "" }) {
		p.line("%s Do not apply yours before that.", collisionAdvice)
	}
	return p.String()
}

// placeMigrations gives each migration that is to be reported its slot.
func (e *command) placeMigrations(ctx context.Context, files []api.File) {
	repo := e.repo()
	for i, f := range files[:min(len(files), api.MaxWorkFiles)] {
		if f.Blob != "" {
			files[i].Slot = api.Clip(api.Printable(repo.Slot(ctx, f.Path)), api.MaxNameBytes)
		}
	}
}

// conflicts returns those between the migrations that a push adds or changes in r, and the
// default branch as the remote has it.
func (e *command) conflicts(ctx context.Context, r api.Resource, tips worktree.Tips) ([]conflict.Conflict, error) {
	push := e.commits
	paths := slices.DeleteFunc(slices.Clone(push.Paths), func(path string) bool { return !e.tree.Within(r, path) })
	if e.landed || push.TakeOver || tips.Base == "" || len(e.migrationsAmong(paths)) == 0 {
		return nil, nil
	}
	base, branches := e.tree.Newest(ctx), map[string]string{push.Branch: push.Commit}
	maps.Copy(branches, push.Beside)
	var conflicts []conflict.Conflict
	for _, branch := range slices.Sorted(maps.Keys(branches)) {
		// A tag is merged nowhere, and a deletion brings nothing.
		if branch == "" || branches[branch] == "" {
			continue
		}
		report, err := e.repo().Check(ctx, conflict.Merge{Base: base, Tip: branches[branch], Replaces: branch == tips.Default})
		if errors.Is(err, conflict.ErrNoHistory) {
			// What may be no conflict is left to a check that has the history.
			continue
		} else if err != nil {
			return nil, err
		}
		conflicts = append(conflicts, report.Conflicts...)
	}
	return slices.DeleteFunc(conflicts, func(c conflict.Conflict) bool { return !slices.ContainsFunc(paths, c.Involves) }), nil
}

// refuseConflicts gives the work of a push its refusal.
func (e *command) refuseConflicts(ctx context.Context, work *holder.Work, tips worktree.Tips, conflicts []conflict.Conflict) {
	work.Conflict = conflict.Refusal("nothing was pushed, because the", e.Project.Remote+"/"+tips.Default, conflicts,
		"A person who means to push it as it is can use `git push -o take-over`, or `leasefence push --take-over`.")
	for _, c := range conflicts {
		if i := slices.IndexFunc(work.Files, func(f api.File) bool { return conflict.Parse(f.Path).Path == c.File }); i >= 0 {
			work.Files[i].Collides = c.Other
			e.placeMigrations(ctx, work.Files[i:i+1])
		}
	}
}
