package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/state"
	"github.com/leasefence/leasefence/internal/agent/worktree"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/migration/conflict"
)

// This file answers the rule book's questions about the work tree.

func (e *command) record(r api.Resource) state.Record { return e.folder.Record(e.Project.Root, r.Key) }

func (e *command) inspect(ctx context.Context, step holder.Inspect) (work holder.Work, err error) {
	r, record := step.Resource, e.record(step.Resource)
	work = holder.Work{Work: e.where(), Tracked: e.tree.Tracked(), HasDatabase: e.hasDatabase(r), Shown: record.Shown}
	if work.HasDatabase && step.Action == api.ActionRun {
		work.Database = e.databaseOf(ctx, r)
	}
	if step.Action == api.ActionPush {
		return e.inspectPush(ctx, r, record, work)
	}
	if work.Tracked && step.Written && step.Action == api.ActionRun {
		work.Commit = e.tree.Tips(ctx).Head
		// Without these an older checkout is only not told so.
		work.Rewritten, _ = e.tree.Rewritten(ctx, r)
	}
	edited := slices.DeleteFunc(slices.Clone(e.edited), func(path string) bool { return !e.tree.Within(r, path) })
	// Git is not asked again about files that are as they were. Only it finds a pattern's new ones.
	stamp := e.tree.Stamp(ctx, record.Watched...)
	if stamp == record.Stamp && stamp != "" && len(edited) == 0 && record.Branch == work.Branch &&
		(step.Quick || (len(record.Files) == 0 && len(e.Project.Paths(r)) == 0)) {
		return work, nil
	}
	next := state.Record{Branch: work.Branch, Watched: e.tree.Matches(ctx, r)}
	if next.Stamp = stamp; !slices.Equal(next.Watched, record.Watched) {
		next.Stamp = e.tree.Stamp(ctx, next.Watched...)
	}
	// The stamp misses a folder that is spelled otherwise than its resource, and may miss a very quick edit.
	if stamp = next.Stamp; stamp == worktree.NoStamp || (len(edited) > 0 && stamp == record.Stamp) {
		stamp = ""
	}
	own, err := e.tree.Own(ctx, r, stamp)
	if err != nil {
		return work, err
	}
	work.Commit, work.Tracked = e.tree.Tips(ctx).Head, e.tree.Tracked()
	next.Files = addOwn(&work, own, record)
	work.Rewritten = slices.DeleteFunc(work.Rewritten, func(f api.File) bool { _, isOwn := next.Files[f.Path]; return isOwn })
	work.Unreported, err = e.unreported(ctx, record, next, edited)
	pulled := map[string]bool{}
	for _, f := range own {
		pulled[f.Path] = f.Pulled
	}
	work.Unreported = slices.DeleteFunc(work.Unreported, func(f api.File) bool { return pulled[f.Path] })
	replace := func(record *state.Record) { next.Shown = record.Shown; *record = next }
	if len(work.Unreported) > 0 {
		e.pending[r.Key] = replace
	} else if err == nil && (next.Stamp != record.Stamp || next.Branch != record.Branch || len(next.Files) != len(record.Files)) {
		e.folder.UpdateRecord(e.Project.Root, r.Key, replace)
	}
	return work, err
}

// emptyBlobs are git's ids for an empty file, which is nobody's text in particular.
var emptyBlobs = []string{
	"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
}

// addOwn puts own files in work, and returns their record. A file that is written
// again is as old as when it was first reported, and so is its text under another
// name or on another branch, as after a stash.
func addOwn(work *holder.Work, own []worktree.Own, record state.Record) map[string]state.Reported {
	files := make(map[string]state.Reported, len(own))
	texts := map[[2]string]time.Time{}
	for _, was := range record.Files {
		texts[[2]string{was.Base, was.Blob}] = was.Began
	}
	for _, f := range own {
		if began, known := texts[[2]string{f.Base, f.Blob}]; known && !slices.Contains(emptyBlobs, f.Blob) && began.Before(f.Began) {
			f.Began = began
		}
		if was, known := record.Files[f.Path]; known && was.Base == f.Base && was.Began.Before(f.Began) && record.Branch == work.Branch {
			f.Began = was.Began
		}
		work.Began = holder.Earliest(work.Began, f.Began)
		work.Files, files[f.Path] = append(work.Files, f.File), state.Reported{Blob: f.Blob, Base: f.Base, Began: f.Began}
	}
	return files
}

// unreported returns the own files whose text is new, the files that were edited,
// and those that were put back as the default branch had them.
func (e *command) unreported(ctx context.Context, record, next state.Record, edited []string) (files []api.File, _ error) {
	if record.Branch != next.Branch {
		record.Files = nil
	}
	for _, path := range slices.Sorted(maps.Keys(next.Files)) {
		if was, known := record.Files[path]; !known || was.Blob != next.Files[path].Blob {
			files = append(files, api.File{Path: path, Blob: next.Files[path].Blob})
		}
	}
	others := slices.DeleteFunc(slices.AppendSeq(slices.Clone(edited), maps.Keys(record.Files)), func(path string) bool { _, own := next.Files[path]; return own })
	slices.Sort(others)
	now, err := e.tree.Contents(ctx, slices.Compact(others))
	for _, path := range slices.Sorted(maps.Keys(now)) {
		if slices.Contains(edited, path) || now[path].Blob == record.Files[path].Base {
			files = append(files, api.File{Path: path, Blob: now[path].Blob})
		}
	}
	return files, err
}

func (e *command) inspectPush(ctx context.Context, r api.Resource, record state.Record, work holder.Work) (holder.Work, error) {
	tips := e.tree.Tips(ctx)
	// Once the tips are known, the two share nothing that either changes.
	var own []worktree.Own
	var conflicts []conflict.Conflict
	var group errgroup.Group
	group.Go(func() (err error) { own, err = e.tree.Pushing(ctx, r, e.commits.Commit, e.commits.Paths); return err })
	group.Go(func() (err error) { conflicts, err = e.conflicts(ctx, r, tips); return err })
	err := group.Wait()
	files, local := addOwn(&work, own, record), work.Branch
	work.Branch, work.Commit = e.commits.Branch, e.commits.Commit
	for _, f := range work.Files {
		if slices.Contains(e.commits.Paths, f.Path) {
			work.Unreported = append(work.Unreported, api.File{Path: f.Path, Blob: f.Blob})
		}
	}
	e.pending[r.Key] = func(record *state.Record) {
		if record.Branch == local {
			for path, f := range record.Files {
				if _, pushed := files[path]; !pushed {
					files[path] = f
				}
			}
		}
		record.Branch, record.Files, record.Stamp = local, files, ""
	}
	if err == nil && len(conflicts) > 0 {
		e.refuseConflicts(ctx, &work, tips, conflicts)
	}
	return work, err
}

// where says where the holder works. It starts no process.
func (e *command) where() api.Work { return api.Work{Tree: e.tree.Name(), Branch: e.tree.Branch()} }

// databaseOf names the database that a command on r would reach, if that can be told.
func (e *command) databaseOf(ctx context.Context, r api.Resource) string {
	targets, _ := e.sealedBy(ctx, holder.Resources{r}, true)
	for _, t := range targets {
		if t.Identity != nil {
			return t.Identity(ctx).Name
		}
	}
	return ""
}

func (e *command) note(step holder.Note) {
	e.folder.UpdateRecord(e.Project.Root, step.Resource.Key, func(record *state.Record) {
		if apply := e.pending[step.Resource.Key]; apply != nil && step.Reported {
			apply(record)
		}
		record.Shown.Add(step.Shown)
	})
}

func (e *command) compare(ctx context.Context, step holder.Compare) (found holder.Comparison, err error) {
	if e.tree.Tracked() && step.Remote {
		var branches []string
		for _, change := range step.Changes {
			branches = append(branches, change.Work.Branch)
		}
		e.tree.Refresh(ctx, branches...)
	}
	if e.tree.Tracked() && !step.Since.IsZero() {
		if found.Commits, err = e.tree.Commits(ctx, step.Resource, step.Since); err != nil {
			return found, err
		}
	}
	changes := slices.Concat(found.Commits, step.Changes)
	slices.SortStableFunc(changes, func(a, b api.Change) int { return a.At.Compare(b.At) })
	paths := map[string]bool{}
	for _, change := range changes {
		for _, f := range change.Work.Files {
			if e.tree.Within(step.Resource, f.Path) {
				paths[f.Path] = true
			}
		}
	}
	found.Had = e.had(ctx, step, changes)
	found.Collisions = e.collisions(step.Resource)
	found.Gone = e.tree.Gone(ctx, changes)
	found.Have, err = e.tree.Contents(ctx, slices.Sorted(maps.Keys(paths)))
	return found, err
}

// had lets two people take turns on one branch. What one pushed there the other has built on,
// so only the work since can be stale, and not if its checkout had the other's change by then.
func (e *command) had(ctx context.Context, step holder.Compare, changes []api.Change) (files []api.File) {
	r, branch := step.Resource, cmp.Or(e.commits.Branch, e.tree.Branch())
	changes = slices.DeleteFunc(slices.Clone(changes), func(c api.Change) bool {
		return c.Work.Branch != branch || (!step.Planned.IsZero() && c.At.After(step.Planned))
	})
	if len(changes) == 0 || step.Since.IsZero() {
		return nil
	}
	beyond := e.tree.Beyond(ctx, branch)
	if beyond == nil {
		return nil
	}
	var own []worktree.Own
	var err error
	if e.commits.Commit != "" {
		own, err = beyond.Pushing(ctx, r, e.commits.Commit, e.commits.Paths)
	} else {
		own, err = beyond.Own(ctx, r, "")
	}
	if err != nil {
		return nil
	}
	unpushed := holder.Work{Work: e.where(), Began: holder.Earliest(step.Planned, time.Now())}
	addOwn(&unpushed, own, e.record(r))
	checkedOut := e.tree.HadAt(ctx, r, unpushed.Began)
	for _, c := range changes {
		for _, f := range c.Work.Files {
			if c.At.Before(unpushed.Began) && slices.ContainsFunc(checkedOut, func(had api.File) bool { return had.Path == f.Path && had.Blob == f.Blob }) {
				files = append(files, f)
			}
		}
	}
	return files
}
