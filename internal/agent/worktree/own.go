package worktree

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
)

// Own is a file that is a work tree's own work.
type Own struct {
	api.File
	// Base is its text on the default branch, and Began when work on it began.
	Base  string
	Began time.Time
	// Pulled is true if its present text came from another's commit.
	Pulled bool
}

// Own returns the files of a resource that were written here and that the default
// branch lacks: modified ones, and those of commits made here. Stamp is that of its files.
func (t *Tree) Own(ctx context.Context, r api.Resource, stamp string) ([]Own, error) {
	head := t.Tips(ctx).Head
	if !t.Tracked() {
		return nil, nil
	}
	var own, modified []Own
	var group errgroup.Group
	group.Go(func() (err error) { own, err = t.committed(ctx, r, head, nil); return err })
	group.Go(func() (err error) { modified, err = t.modified(ctx, r, stamp); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, f := range modified {
		if i := slices.IndexFunc(own, func(o Own) bool { return o.Path == f.Path }); i < 0 {
			own = append(own, f)
		} else {
			own[i].Blob, own[i].Was, own[i].Pulled = f.Blob, append(f.Was, own[i].Was...), false
		}
	}
	return t.lacking(ctx, r, own, true)
}

// Pushing is Own for a commit that is being pushed, with new commits that change paths.
func (t *Tree) Pushing(ctx context.Context, r api.Resource, tip string, paths []string) ([]Own, error) {
	own, err := t.committed(ctx, r, tip, paths)
	if err != nil {
		return nil, err
	}
	return t.lacking(ctx, r, own, tip == t.Tips(ctx).Head)
}

// Beyond returns the tree with the remote's branch in place of the default one, so that
// its own work is what has not been pushed there. It is nil if there is no such other branch.
func (t *Tree) Beyond(ctx context.Context, branch string) *Tree {
	beyond, tips := *t, t.Tips(ctx)
	if branch == "" || branch == tips.Default {
		return nil
	}
	if tips.Base, _ = t.recall(ctx, "", "rev-parse", "--quiet", "--verify", t.tracking()+branch); tips.Base == "" {
		return nil
	}
	beyond.tips = &tips
	return &beyond
}

// HadAt returns the texts in the commits that were checked out at a time, and that the default branch lacks.
func (t *Tree) HadAt(ctx context.Context, r api.Resource, at time.Time) (files []api.File) {
	// Without a reflog there are none.
	commits, _ := t.log(ctx, r, fmt.Sprintf("HEAD@{%d}", at.Unix()), "^"+t.Tips(ctx).Base)
	for _, c := range commits {
		files = append(files, c.files...)
	}
	return files
}

// committed returns the files of the commits up to tip that were made here or change
// any of paths.
func (t *Tree) committed(ctx context.Context, r api.Resource, tip string, paths []string) (own []Own, _ error) {
	tips := t.Tips(ctx)
	if tip == "" || (tip == tips.Base && paths == nil) {
		return nil, nil
	}
	args := []string{"--ignore-missing", "--no-merges", tip}
	switch {
	case tips.Base == "" || tip == tips.Base:
		args = append(args, "--not", "--remotes")
	default:
		args = append(args, "^"+tips.Base)
	}
	commits, err := t.log(ctx, r, args...)
	pushed := setOf(paths)
	named := func(c commit) bool {
		return slices.ContainsFunc(c.files, func(f api.File) bool { return pushed[f.Path] })
	}
	var made map[string]bool
	if slices.ContainsFunc(commits, func(c commit) bool { return !named(c) }) {
		if made = t.madeHere(ctx); made == nil {
			unpushed, _ := t.Git.Run(ctx, "rev-list", maxCommits, tip, "--not", "--remotes", "--")
			made = setOf(strings.Fields(unpushed))
		}
	}
	at := map[string]int{}
	for _, c := range slices.Backward(commits) {
		for _, f := range c.files {
			if i, met := at[f.Path]; met {
				own[i].Blob, own[i].Was, own[i].Pulled = f.Blob, append(f.Was, own[i].Was...), !made[c.id] && !named(c)
			} else if made[c.id] || named(c) {
				at[f.Path], own = len(own), append(own, Own{File: f, Began: t.noLaterThan(c.authored, f.Blob)})
			}
		}
	}
	return own, err
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// modified returns the files that differ from HEAD. All is the Stamp of the resource, if it is known.
func (t *Tree) modified(ctx context.Context, r api.Resource, all string) ([]Own, error) {
	// A file that git has named is compared below, so that editing it again asks nothing new.
	index := modTime(filepath.Join(t.gitDir, "index"))
	ofTheRest := func(status string) string {
		whole, err := strconv.ParseUint(all, 16, 64)
		if err != nil {
			return ""
		}
		named, _ := strconv.ParseUint(t.Stamp(ctx, slices.Collect(maps.Keys(t.inHead(r, status)))...), 16, 64)
		return fmt.Sprint(whole-named, index)
	}
	args := strings.Fields("status --porcelain=v2 -z --no-renames --untracked-files=all --ignore-submodules")
	status, err := t.recallFiles(ctx, ofTheRest, "", append(args, t.Pathspecs(r)...)...)
	if err != nil {
		return nil, err
	}
	var own []Own
	was := t.inHead(r, status)
	paths := slices.Sorted(maps.Keys(was))
	now, err := t.Contents(ctx, paths)
	for _, path := range paths {
		if now[path].Blob != was[path] {
			own = append(own, Own{File: api.File{Path: path, Blob: now[path].Blob, Was: strings.Fields(was[path])}})
		}
	}
	return own, err
}

// inHead returns the resource's files in git's status, each with the text that HEAD has, if any.
func (t *Tree) inHead(r api.Resource, status string) map[string]string {
	was := map[string]string{}
	for entry := range strings.SplitSeq(status, "\x00") {
		// Each kind of entry has its own number of fields before the path.
		var head, name string
		if fields := strings.SplitN(entry, " ", 9); fields[0] == "1" {
			head, name = fields[6], fields[8]
		} else if fields[0] == "u" {
			fields = strings.SplitN(entry, " ", 11)
			head, name = fields[8], fields[10]
		} else {
			name = strings.TrimPrefix(entry, "? ")
		}
		if path, inside := strings.CutPrefix(name, t.Prefix); inside && t.Within(r, path) {
			// A file that was taken out of the index has two entries.
			was[path] = cmp.Or(was[path], present(head))
		}
	}
	return was
}

// lacking leaves out what the default branch has, as after a squash. What is checked
// out is dated by its file too.
func (t *Tree) lacking(ctx context.Context, r api.Resource, own []Own, checkedOut bool) ([]Own, error) {
	tips := t.Tips(ctx)
	if len(own) == 0 {
		return nil, nil
	}
	var asked strings.Builder
	for _, f := range own {
		asked.WriteString(tips.Base + ":" + t.Prefix + strings.ReplaceAll(f.Path, "\n", " ") + "\n")
	}
	var bases []string
	if tips.Base != "" {
		out, err := t.recall(ctx, asked.String(), "cat-file", "--batch-check=%(objectname)")
		if bases = strings.Split(out, "\n"); err != nil {
			return nil, err
		}
	}
	for i, f := range own {
		if i < len(bases) && !strings.HasSuffix(bases[i], " missing") {
			own[i].Base = bases[i]
		}
		if own[i].Began = holder.Earliest(f.Began, time.Now()); checkedOut {
			own[i].Began = holder.Earliest(own[i].Began, modTime(t.abs(f.Path)))
		}
	}
	own = slices.DeleteFunc(own, func(f Own) bool { return f.Blob == f.Base })
	t.unstash(ctx, r, own)
	return own, nil
}
