package worktree

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
)

// stashLife is how long before a file's date a stash of it is looked for.
const stashLife = 24 * time.Hour

// unstash dates the files that came back from a stash, which makes them look new. All
// that is left to go by is when the checkout that they were written in came about.
func (t *Tree) unstash(ctx context.Context, r api.Resource, own []Own) {
	if len(own) == 0 {
		return
	}
	began := slices.MinFunc(own, func(a, b Own) int { return a.Began.Compare(b.Began) }).Began
	reflog, _ := os.ReadFile(filepath.Join(t.gitDir, "logs", "HEAD"))
	var arrived, stashing []time.Time
	for line := range strings.Lines(string(reflog)) {
		entry, said, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(entry); len(fields) >= 4 {
			at := unix(fields[len(fields)-2])
			if fields[0] != fields[1] {
				arrived = append(arrived, at.Add(time.Second))
			}
			// A stash ends with this reset. That of a pull or a rebase leaves no entry, and comes back at once.
			age, auto := began.Sub(at), strings.HasPrefix(said, "pull") || strings.HasPrefix(said, "rebase")
			if age >= 0 && (said == "reset: moving to HEAD\n" && age < stashLife || auto && age < 2*time.Second) {
				stashing = append(stashing, at)
			}
		}
	}
	for _, c := range t.storedAround(ctx, r, stashing) {
		if !slices.ContainsFunc([]string{"WIP on ", "On ", "untracked files on "}, func(start string) bool { return strings.HasPrefix(c.subject, start) }) {
			continue
		}
		var checkout time.Time
		for _, at := range arrived {
			if at.After(checkout) && !at.After(c.committed) {
				checkout = at
			}
		}
		for i, f := range own {
			if slices.ContainsFunc(c.files, func(stashed api.File) bool { return stashed.Path == f.Path }) {
				own[i].Began = holder.Earliest(f.Began, checkout, t.noLaterThan(c.committed, c.id))
			}
		}
	}
}

// storedAround returns the commits that git wrote at about those times.
// A stash that was popped has no ref, but its objects are loose for weeks.
func (t *Tree) storedAround(ctx context.Context, r api.Resource, times []time.Time) []commit {
	const near, most = 3 * time.Second, 500
	if len(times) == 0 {
		return nil
	}
	var ids []string
	folders, _ := fs.Glob(os.DirFS(t.commonDir), "objects/??")
	for _, folder := range folders {
		if folder = filepath.Join(t.commonDir, folder); times[0].Sub(modTime(folder)) > near {
			continue
		}
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			stored := modTime(filepath.Join(folder, entry.Name()))
			if slices.ContainsFunc(times, func(at time.Time) bool { return stored.Sub(at).Abs() < near }) {
				ids = append(ids, filepath.Base(folder)+entry.Name())
			}
		}
	}
	if len(ids) == 0 || len(ids) > most {
		return nil
	}
	commits, _ := t.log(ctx, r, append([]string{"--ignore-missing", "--no-walk", "--first-parent", "-m"}, ids...)...)
	return commits
}
