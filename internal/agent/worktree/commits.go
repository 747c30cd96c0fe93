package worktree

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
)

// maxCommits bounds each search of the history.
const maxCommits = "--max-count=500"

// commit is one that changed a resource.
type commit struct {
	id, ref, author, subject string
	// authored and committed are whole seconds.
	authored, committed time.Time
	// files have the text that each replaced as their Was.
	files []api.File
}

// log returns the commits that args select, newest first.
func (t *Tree) log(ctx context.Context, r api.Resource, args ...string) (commits []commit, _ error) {
	out, err := t.recall(ctx, "", slices.Concat([]string{
		"log", maxCommits, "-z", "--root", "--raw", "--no-abbrev", "--no-renames", "--no-relative", "--no-color",
		"--format=%H%x00%S%x00%at%x00%ct%x00%an%x00%s",
	}, args, t.Pathspecs(r))...)
	const header = 6
	for fields := strings.Split(out, "\x00"); len(fields) > 1; {
		if entry, isFile := strings.CutPrefix(strings.TrimPrefix(fields[0], "\n"), ":"); isFile && len(commits) > 0 {
			ids, last := strings.Fields(entry), &commits[len(commits)-1]
			if path, inside := strings.CutPrefix(fields[1], t.Prefix); inside && t.Within(r, path) {
				last.files = append(last.files, api.File{Path: path, Blob: present(ids[3]), Was: strings.Fields(present(ids[2]))})
			}
			fields = fields[2:]
		} else if len(fields) >= header {
			commits = append(commits, commit{
				id: fields[0], ref: fields[1], authored: unix(fields[2]), committed: unix(fields[3]), author: fields[4], subject: fields[5],
			})
			fields = fields[header:]
		} else {
			break
		}
	}
	return slices.DeleteFunc(commits, func(c commit) bool { return len(c.files) == 0 }), err
}

// present returns an id, unless it is git's for no object.
func present(id string) string {
	if strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

func unix(seconds string) time.Time {
	n, _ := strconv.ParseInt(seconds, 10, 64)
	return time.Unix(n, 0)
}

// madeHere returns the commits that this work tree or its branch made, as against
// those that it fetched or checked out. Agents share an email, so the reflog decides.
// It is nil if there is no reflog.
func (t *Tree) madeHere(ctx context.Context) (made map[string]bool) {
	refs := []string{"HEAD"}
	if branch := t.Branch(); branch != "" {
		refs = append(refs, heads+branch)
	}
	out, _ := t.recall(ctx, "", slices.Concat(strings.Fields("log --walk-reflogs --max-count=5000 --format=%H%x20%gs"), refs, []string{"--"})...)
	for line := range strings.Lines(out) {
		id, entry, _ := strings.Cut(strings.TrimSpace(line), " ")
		action, said, _ := strings.Cut(entry, ": ")
		if made == nil {
			made = map[string]bool{}
		}
		verb, _, _ := strings.Cut(action, " ")
		made[id] = made[id] || slices.Contains([]string{"commit", "cherry-pick", "revert", "am"}, verb) || strings.HasPrefix(said, "Merge made by") ||
			slices.ContainsFunc([]string{"(pick)", "(reword)", "(edit)", "(squash)", "(fixup)", "(continue)", "(merge)"}, func(step string) bool { return strings.HasSuffix(action, step) })
	}
	return made
}

// noLaterThan returns the latest that an object can have been made, which git dates
// to a whole second. Its file may tell more finely, and a rebase keeps a blob's.
func (t *Tree) noLaterThan(second time.Time, id string) time.Time {
	latest := second.Add(time.Second)
	// The same text may have been stored long before this commit.
	if len(id) > 2 {
		if stored := modTime(filepath.Join(t.commonDir, "objects", id[:2], id[2:])); stored.After(second.Add(-time.Second)) {
			return holder.Earliest(latest, stored)
		}
	}
	return latest
}

// Commits returns what others have committed to a resource after a time, on the
// remote's branches as this clone knows them. A merge counts as of when it was made.
func (t *Tree) Commits(ctx context.Context, r api.Resource, since time.Time) (changes []api.Change, _ error) {
	tips, branches := t.Tips(ctx), map[string]string{}
	// A round time lets git's answer be recalled. A commit that is on several branches is named for the first.
	revisions := []string{"--ignore-missing", "--first-parent", "-m", fmt.Sprint("--max-age=", since.Truncate(10*time.Minute).Unix())}
	for _, branch := range []string{t.Branch(), tips.Default} {
		if tip := t.listedTip(branch); tip != "" {
			revisions, branches[tip] = append(revisions, tip), branch
		}
	}
	commits, err := t.log(ctx, r, append(revisions, t.tracking()+tips.Default, "--glob="+t.tracking()+"*")...)
	own := sync.OnceValue(func() map[string]bool { return t.madeHere(ctx) })
	for _, c := range slices.Backward(commits) {
		if at := t.noLaterThan(c.committed, c.id); at.After(since) && !own()[c.id] {
			branch, listed := branches[c.ref]
			if !listed {
				branch = strings.TrimPrefix(c.ref, t.tracking())
			}
			changes = append(changes, api.Change{
				Holder: c.author, At: holder.Earliest(at, time.Now()), Detail: fmt.Sprintf("commit %.12s: %s", c.id, c.subject), Resources: []string{r.Name},
				Work: api.Work{Branch: branch, Commit: c.id, Files: c.files},
			})
		}
	}
	return changes, err
}

// Rewritten returns the files that have lately been given a new text, each with the
// texts that it had before.
func (t *Tree) Rewritten(ctx context.Context, r api.Resource) (files []api.File, _ error) {
	const kept = 8
	commits, err := t.log(ctx, r, "--ignore-missing", "--since=180.days", "--diff-filter=M", "HEAD")
	at := map[string]int{}
	for _, c := range commits {
		for _, f := range c.files {
			if i, met := at[f.Path]; !met {
				at[f.Path], files = len(files), append(files, f)
			} else if len(files[i].Was) < kept {
				files[i].Was = append(files[i].Was, f.Was...)
			}
		}
	}
	return files, err
}
