package worktree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// Siblings returns the uncommitted files of a resource in this clone's other work trees.
// Nothing tells who wrote them.
func (t *Tree) Siblings(ctx context.Context, r api.Resource) (changes []api.Change) {
	_, tops := project.WorkTrees(t.commonDir)
	for _, top := range tops {
		other := t.at(filepath.Join(top, t.Prefix))
		if other.project.Root == t.project.Root {
			continue
		}
		// The index of a work tree that cannot be read hides only what it has not reported.
		modified, _ := other.modified(ctx, r, "")
		for _, f := range modified {
			work := api.Work{Action: api.ActionEdit, Tree: other.Name(), Branch: other.Branch(), Files: []api.File{f.File}}
			changes = append(changes, api.Change{Holder: "someone", At: modTime(other.abs(f.Path)), Work: work})
		}
	}
	return changes
}

// at opens the same project in another work tree.
func (t *Tree) at(root string) *Tree {
	p := *t.project
	p.Root = root
	return Open(&p)
}

// Keeps reports whether the work tree of an edit still has a file, on disk or on the branch
// of that edit. One on another machine is taken to.
func (t *Tree) Keeps(ctx context.Context, w api.Work, path string) bool {
	root, here := Local(w.Tree)
	if !here {
		return true
	}
	other := t.at(root)
	if _, err := os.Lstat(other.abs(path)); err == nil || !other.Tracked() || other.Branch() == w.Branch {
		return err == nil
	}
	_, err := other.Git.Run(ctx, "cat-file", "-e", heads+w.Branch+":"+other.Prefix+path)
	return err == nil
}

// Behind returns what the default branch, at base, has added to a resource that this checkout has not pulled.
func (t *Tree) Behind(ctx context.Context, r api.Resource, base string) (changes []api.Change) {
	tips := t.Tips(ctx)
	if tips.Head == "" || base == "" || base == tips.Head {
		return nil
	}
	commits, _ := t.log(ctx, r, "--no-merges", base, "^"+tips.Head)
	for _, c := range commits {
		added := slices.DeleteFunc(c.files, func(f api.File) bool { return len(f.Was) > 0 })
		work := api.Work{Action: api.ActionPush, Branch: tips.Default, Commit: c.id, Files: added}
		changes = append(changes, api.Change{Holder: c.author, At: c.committed, Work: work})
	}
	return changes
}

// Removed returns the files that the default branch, at base, has deleted from a folder since a time.
func (t *Tree) Removed(ctx context.Context, folder, base string, since time.Time) map[string]bool {
	out, _ := t.Git.Run(ctx, "log", maxCommits, "-z", "--format=", "--name-only", "--no-renames", "--no-relative", "--diff-filter=D",
		fmt.Sprint("--max-age=", since.Unix()), base, "--", ":(literal)"+t.Prefix+folder)
	removed := map[string]bool{}
	for path := range strings.SplitSeq(out, "\x00") {
		removed[strings.TrimPrefix(strings.TrimPrefix(path, "\n"), t.Prefix)] = true
	}
	return removed
}
