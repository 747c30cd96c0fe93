package policy

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/session"
	"github.com/leasefence/leasefence/internal/agent/session/journal"
	"github.com/leasefence/leasefence/internal/agent/state"
	"github.com/leasefence/leasefence/internal/harness/shell"
	"github.com/leasefence/leasefence/internal/holder"
)

// neighbour is another live session.
type neighbour struct {
	session.Live
	journal.Record
}

func (n neighbour) String() string {
	return fmt.Sprintf("another session (%q, working in %q)", n.Holder, n.Dir)
}

// company is the other live sessions, as seen by the one whose journal is mine. Git is
// asked once for all of them.
type company struct {
	others []neighbour
	mine   journal.Record
}

// in keeps those that may have written in a work tree.
func (co company) in(t tree) company {
	co.others = slices.DeleteFunc(slices.Clone(co.others), func(n neighbour) bool { return t == "" || !n.Touched(string(t)) })
	return co
}

// refuseWrecking denies a command that would lose or publish another live session's
// unfinished work.
func (c *call) refuseWrecking(ctx context.Context, effects shell.Effects) (string, error) {
	book := c.options.Sessions()
	if len(effects.Rewrites)+len(effects.Unstashes)+len(effects.Pushes) == 0 || book == "" {
		return "", nil
	}
	var co company
	for _, live := range book.Others(c.options.Holder) {
		co.others = append(co.others, neighbour{live, book.Journal(live.Holder).Read()})
	}
	if co.others == nil {
		return "", nil
	}
	co.mine = c.journal().Read()
	for _, r := range effects.Rewrites {
		if n, found := co.removed(ctx, r); found {
			return c.held(fmt.Sprintf("this command would remove the work tree of %s. Remove only your own, each by its path.", n)), nil
		}
		if harm := co.rewritten(ctx, r); harm != "" {
			return c.held(harm + " Limit it to your own files, or wait until that session has committed or ended."), nil
		}
	}
	for _, u := range effects.Unstashes {
		if harm := co.unstashed(ctx, u); harm != "" {
			return c.held(harm), nil
		}
	}
	for _, p := range effects.Pushes {
		if refusal, err := c.published(ctx, co, p, effects.Commits); refusal != "" || err != nil {
			return refusal, err
		}
	}
	return "", ctx.Err()
}

func (c *call) held(harm string) string {
	root := string(treeOf(c.Dir))
	name := "agent-" + state.Digest(c.options.Holder)[:6]
	for n := 2; existingFolder(root+"-"+name) == root+"-"+name; n++ {
		name = fmt.Sprintf("agent-%s-%d", state.Digest(c.options.Holder)[:6], n)
	}
	return api.Printable("HELD: " + harm + " This call was not made. For a work tree of your own, run `git worktree add -b " +
		name + " " + api.ShellQuote(root+"-"+name) + "`, and start each command with a cd to it.")
}

// work finds a session whose work is in some of files, and names the first few of those.
func (co company) work(ctx context.Context, t tree, files []file) (_ neighbour, names []string) {
	const enough = 3
	for i, f := range files {
		if info, err := os.Lstat(t.path(f)); err == nil {
			files[i].changed = info.ModTime()
		}
	}
	for _, n := range co.others {
		for _, f := range files {
			if len(names) < enough && !slices.Contains(names, f.name) && t.holdsWork(ctx, f, n.Record, co.mine) {
				names = append(names, f.name)
			}
		}
		if names != nil {
			return n, names
		}
	}
	return neighbour{}, nil
}

// removed finds a session whose work tree goes. A name that only a run would tell, as in
// a loop over them all, may be that of any but the main one.
func (co company) removed(ctx context.Context, r shell.Rewrite) (_ neighbour, found bool) {
	if !r.Removes && r.Named == "" {
		return neighbour{}, false
	}
	var listed []string
	if shell.Vague(r.Named) {
		listed = git(ctx, r.Dir, "worktree", "list", "--porcelain")
	}
	folder := realPath(r.Dir) + string(filepath.Separator)
	for _, n := range co.others {
		home := string(treeOf(n.Dir))
		named := r.Named != "" && (strings.HasSuffix(home, string(filepath.Separator)+r.Named) || slices.Index(listed, "worktree "+home) > 0)
		if named || (r.Removes && home != "" && strings.HasPrefix(home+string(filepath.Separator), folder)) {
			return n, true
		}
	}
	return neighbour{}, false
}

func (co company) rewritten(ctx context.Context, r shell.Rewrite) string {
	t := treeOf(r.Dir)
	if co = co.in(t); len(co.others) == 0 {
		return ""
	}
	if r.To != "" {
		if r.To == "HEAD" || slices.Contains(git(ctx, r.Dir, "branch", "--show-current"), r.To) {
			return ""
		} else if len(git(ctx, r.Dir, "ls-files", "--deleted", "--", r.To)) > 0 {
			r.Paths, r.Untracked = []string{r.To}, false
		}
	}
	if n, names := co.work(ctx, t, uncommitted(ctx, r.Selection)); names != nil {
		return fmt.Sprintf("%s has uncommitted changes to %s, which this command would discard or move.", n, holder.Quote(names))
	}
	if r.Branch == "" {
		return ""
	}
	if n, names := co.work(ctx, t, t.unpushed(ctx, r.Keep+".."+r.Branch)); names != nil {
		return fmt.Sprintf("%s has unpushed commits to %s, which this command would drop.", n, holder.Quote(names))
	}
	return ""
}

// unstashed minds that all the work trees of a repository have one list of stashes.
func (co company) unstashed(ctx context.Context, u shell.Unstash) string {
	if u.After != nil && len(uncommitted(ctx, *u.After)) > 0 {
		return ""
	}
	all := stashes(ctx, u.Dir)
	taken := all
	if strings.Trim(u.Ref, "0123456789") == "" {
		u.Ref = "stash@{" + cmp.Or(u.Ref, "0") + "}"
	}
	if !u.All {
		taken = git(ctx, u.Dir, "rev-parse", "--quiet", "--verify", "--end-of-options", u.Ref)
	}
	own := "You have no stash of your own."
	if i := slices.IndexFunc(all, co.mine.Stashed); i >= 0 {
		own = fmt.Sprintf("For your own, run `git stash pop stash@{%d}`.", i)
	}
	for _, n := range co.others {
		if slices.ContainsFunc(taken, func(commit string) bool { return n.Stashed(commit) && !co.mine.Stashed(commit) }) {
			return fmt.Sprintf("this command would take the stash of %s. %s", n, own)
		}
	}
	return ""
}

// refuseDiscard is for a holder that has no session, and so no journal, but a lease from
// this very work tree. In an outage, none is known.
func (c *call) refuseDiscard(ctx context.Context, effects shell.Effects) (string, error) {
	for _, r := range effects.Rewrites {
		t := treeOf(r.Dir)
		if r.Written || r.To != "" || r.Named != "" || t == "" {
			continue
		}
		a, err := c.open(r.Dir)
		if err != nil || !a.Project.HasFile {
			continue
		}
		asked := map[api.Resource][]api.Lease{}
		for _, f := range uncommitted(ctx, r.Selection) {
			found, _ := a.Project.File(t.path(f))
			resource, protected := a.Project.Protecting(found.Resource)
			if _, known := asked[resource]; protected && !known {
				asked[resource], _ = rivalsOn(ctx, a, a.Holder, []string{resource.Name})
			}
			for _, l := range asked[resource] {
				if leased, _ := holder.Parse(l.Resources...); leased.Covers(found.Resource) && strings.HasSuffix(l.Work.Tree, ":"+a.Project.Root) {
					return c.held(fmt.Sprintf("%q holds %s in this work tree, and this command would discard changes to %q. "+
						"Limit it to your own files, or wait.", l.Holder, leased, f.name)), nil
				}
			}
		}
	}
	return "", nil
}
