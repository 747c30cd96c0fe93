package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/worktree"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/migration/conflict"
)

// This file finds the migrations that others have written and not merged, for whoever starts the next.

const (
	// anyAge asks for all the history that the service has kept.
	anyAge = 10 * 365 * 24 * time.Hour
	// remotePatience is how long an author who may have no rival waits for the remote's branches.
	remotePatience = 3 * time.Second
	// shownUnmerged bounds those that a model is told of.
	shownUnmerged = 10
)

// UnmergedView is another's migration that this checkout lacks. It has one file.
type UnmergedView struct {
	ChangeView
	// Collides is the holder's new migration that it would conflict with, if any.
	Collides string `json:"collides,omitzero"`
	// Merged is true for one that collides, and that the default branch has.
	Merged bool `json:"merged,omitzero"`
}

func (a *Agent) repo() conflict.Repo {
	return conflict.Repo{Root: a.Project.Root, Folders: a.Project.MigrationFolders()}
}

func (a *Agent) has(path string) bool {
	_, err := os.Lstat(filepath.Join(a.Project.Root, path))
	return err == nil
}

// migrationsAmong returns the paths that are migrations, by their folder.
func (a *Agent) migrationsAmong(paths []string) map[string][]string {
	folders, found := a.repo().Folders, map[string][]string{}
	for _, path := range paths {
		if folder := folders.Of(path); folder != "" && conflict.Parse(path).IsMigration() {
			found[folder] = append(found[folder], path)
		}
	}
	return found
}

// rivals returns the unmerged migrations beside the holder's new ones among paths, and the
// merged ones that collide with those. What cannot be found out is left to the push.
func (e *command) rivals(ctx context.Context, paths []string) (rivals []UnmergedView) {
	for folder, own := range e.migrationsAmong(paths) {
		rivals = append(rivals, e.unmerged(ctx, folder, own)...)
	}
	return e.ordered(ctx, rivals)
}

// unmergedIn returns those in the folders that overlap resources.
func (e *command) unmergedIn(ctx context.Context, resources holder.Resources) (all []UnmergedView) {
	folders := e.Project.MigrationFolders()
	for _, r := range e.protected() {
		if conflict.HasLayout(r.Name) && !slices.Contains(folders, r.Name) {
			folders = append(folders, r.Name)
		}
	}
	for _, folder := range folders {
		if r, err := api.ParseResource(folder); err == nil && resources.Overlaps(r) {
			all = append(all, e.unmerged(ctx, folder, nil)...)
		}
	}
	return e.ordered(ctx, all)
}

// noteListed returns those that a read of resources found, and notes the ones that are shown.
func (e *command) noteListed(ctx context.Context, resources holder.Resources) []UnmergedView {
	listed := holder.Listed{Resources: resources}
	for _, view := range e.found[max(0, len(e.found)-shownUnmerged):] {
		listed.Files = append(listed.Files, fileOf(view.Change))
	}
	if len(e.found) > 0 {
		e.pursue(ctx, listed)
	}
	return e.found
}

// ordered puts last those that matter most, and gives the very last their texts.
func (e *command) ordered(ctx context.Context, all []UnmergedView) []UnmergedView {
	slices.SortStableFunc(all, func(a, b UnmergedView) int {
		return cmp.Or(min(len(a.Collides), 1)-min(len(b.Collides), 1), a.At.Compare(b.At))
	})
	const withText = 2
	for i := max(0, len(all)-withText); i < len(all); i++ {
		all[i].ChangeView = e.withTexts(ctx, []api.Change{all[i].Change})[0]
	}
	return all
}

// perFile makes a change of each file that is a migration, and that the work tree lacks or only now gets.
func (e *command) perFile(changes []api.Change, own []string) (split []api.Change) {
	for _, change := range changes {
		for _, f := range change.Work.Files {
			if filepath.IsLocal(f.Path) && conflict.Parse(f.Path).IsMigration() && (!e.has(f.Path) || slices.Contains(own, f.Path)) {
				change.Work.Files, change.Work.MoreFiles, change.Detail = []api.File{f}, 0, ""
				split = append(split, change)
			}
		}
	}
	return split
}

func fileOf(change api.Change) api.File { return change.Work.Files[0] }

func place(change api.Change) [2]string { return [2]string{fileOf(change).Path, change.Work.Branch} }

// reported returns the newest report of each such file on each branch, oldest first.
func (e *command) reported(ctx context.Context, r api.Resource, own []string) []api.Change {
	history, _ := e.Service.Changes(ctx, api.StateQuery{Resource: r.Name, Holder: e.Holder, WithinMs: anyAge.Milliseconds()})
	here, met := e.where(), map[[2]string]bool{}
	reports := e.perFile(slices.DeleteFunc(history.Changes, func(c api.Change) bool { return c.Work.Action == api.ActionRun }), own)
	slices.Reverse(reports)
	reports = slices.DeleteFunc(reports, func(c api.Change) bool {
		replaced := met[place(c)]
		met[place(c)] = true
		return replaced || fileOf(c).Blob == "" || !e.tree.Within(r, fileOf(c).Path) || c.Work.Tree == here.Tree && c.Work.Branch == here.Branch
	})
	slices.Reverse(reports)
	return reports
}

// unmerged returns the migrations of others in a folder. Own are the holder's new ones there.
// With none, it waits for the remote only if there is something that may have been abandoned.
func (e *command) unmerged(ctx context.Context, folder string, own []string) []UnmergedView {
	r, err := api.ParseResource(folder)
	if e.tree.Tips(ctx); err != nil || !e.tree.Tracked() {
		return nil
	}
	s := search{command: e, folder: folder, resource: r, own: own, held: map[string]*conflict.Held{"": {}}}
	s.wait.Go(func() { s.reports = e.reported(ctx, r, own) })
	s.wait.Go(func() { s.siblings = e.perFile(e.tree.Siblings(ctx, r), own) })
	if len(own) > 0 {
		brief, cancel := context.WithTimeout(ctx, remotePatience)
		defer cancel()
		e.tree.Refresh(brief)
	} else if e.tree.Listed == nil {
		if len(s.found(ctx)) == 0 {
			return nil
		}
		e.tree.Refresh(ctx)
	}
	return s.found(ctx)
}

// search is one for those, with what stays the same whatever the remote says.
type search struct {
	*command
	folder   string
	resource api.Resource
	own      []string

	wait              sync.WaitGroup
	reports, siblings []api.Change
	// held has the folder by commit.
	held map[string]*conflict.Held
}

func (s *search) found(ctx context.Context) []UnmergedView {
	e, own := s.command, s.own
	var behind []api.Change
	branched := e.tree.Branched(ctx, s.folder)
	if branched.Changes = e.perFile(branched.Changes, own); len(own) > 0 {
		behind = e.perFile(e.tree.Behind(ctx, s.resource, branched.Base), own)
		behind = slices.DeleteFunc(behind, func(c api.Change) bool { return collision(own, c) == "" })
	}
	if s.wait.Wait(); len(s.reports)+len(s.siblings)+len(branched.Changes)+len(behind) == 0 {
		return nil
	}
	if s.held[branched.Base] == nil {
		s.held[branched.Base], _ = e.repo().Held(ctx, branched.Base, s.folder)
	}
	base := s.held[branched.Base]
	merged := func(c api.Change) bool { return base.Merged(fileOf(c).Path) }
	others := e.alive(ctx, slices.DeleteFunc(slices.Clone(s.reports), merged), s.siblings, branched)
	others = e.notRemoved(ctx, s.folder, branched.Base, own, slices.DeleteFunc(others, merged))
	others = append(others, slices.DeleteFunc(behind, func(c api.Change) bool { return !base.Has(fileOf(c).Path) })...)

	// One file may be known from a report, from a work tree and from two refs.
	var found []UnmergedView
	met := map[[2]string]bool{}
	for _, c := range others {
		if text := [2]string{fileOf(c).Path, fileOf(c).Blob}; !met[text] && !met[place(c)] && fileOf(c).Blob != "" {
			found = append(found, UnmergedView{ChangeView: ChangeView{Change: c}, Collides: collision(own, c), Merged: merged(c)})
			met[text], met[place(c)] = true, true
		}
	}
	return found
}

func collision(own []string, other api.Change) string {
	name := conflict.Parse(fileOf(other).Path)
	for _, path := range own {
		if conflict.Parse(path).Collides(name) {
			return path
		}
	}
	return ""
}

// alive returns the work that has not been abandoned. Reports come first, since they name the holder.
func (e *command) alive(ctx context.Context, reports, siblings []api.Change, branched worktree.Branched) []api.Change {
	gone, pushed := e.tree.Gone(ctx, reports), map[[2]string]bool{}
	for _, c := range branched.Changes {
		pushed[place(c)] = pushed[place(c)] || c.Work.Action == api.ActionPush
	}
	tips := e.tree.Tips(ctx)
	isGone := func(c api.Change) bool { return slices.Contains(gone, c.Work.Branch) }
	for _, branch := range gone {
		e.reportGone(ctx, slices.DeleteFunc(slices.Clone(reports), func(c api.Change) bool { return c.Work.Branch != branch }))
	}
	reports = slices.DeleteFunc(reports, func(c api.Change) bool {
		switch w := c.Work; {
		case isGone(c):
			return true
		case w.Action == api.ActionPush:
			return w.Branch == tips.Default || branched.Current[w.Branch] && !pushed[place(c)]
		default:
			return !pushed[place(c)] && !e.tree.Keeps(ctx, w, fileOf(c).Path)
		}
	})
	return slices.Concat(reports, siblings, slices.DeleteFunc(branched.Changes, isGone))
}

// reportGone tells the history, unless it knows, that the reports of one branch were abandoned.
// The service cannot see that for itself, and would go on showing their collisions.
func (e *command) reportGone(ctx context.Context, reports []api.Change) {
	last := reports[len(reports)-1]
	branch, err := project.BranchResource(last.Work.Branch)
	if err != nil {
		return
	}
	state, err := e.Service.State(ctx, branch.Name)
	work := api.Work{Action: api.ActionGone, Branch: last.Work.Branch}
	for _, c := range reports {
		if !slices.ContainsFunc(state.Events, func(told api.Event) bool {
			return told.Work.Action == api.ActionGone && !told.At.Before(c.At) &&
				slices.ContainsFunc(told.Work.Files, func(f api.File) bool { return f.Path == fileOf(c).Path })
		}) {
			work.Files = append(work.Files, api.File{Path: fileOf(c).Path})
		}
	}
	if err == nil && len(work.Files) > 0 {
		_, _ = e.Service.Report(ctx, api.ReportRequest{Holder: e.Holder, Resource: branch.Name, Type: api.EventRead, Work: work.Fit()})
	}
}

// notRemoved leaves out a colliding migration that was merged and has since been deleted, as
// by a squash of the migrations, while its branch stayed.
func (e *command) notRemoved(ctx context.Context, folder, base string, own []string, changes []api.Change) []api.Change {
	var since time.Time
	for _, c := range changes {
		if collision(own, c) != "" {
			since = holder.Earliest(since, c.At)
		}
	}
	if since.IsZero() || base == "" {
		return changes
	}
	removed := e.tree.Removed(ctx, folder, base, since)
	return slices.DeleteFunc(changes, func(c api.Change) bool { return removed[fileOf(c).Path] })
}
