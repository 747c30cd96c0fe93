package policy

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasefence/leasefence/internal/agent/session/journal"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/harness/shell"
)

// tree is a git work tree, by its root.
type tree string

// treeOf is empty for a folder that is in none.
func treeOf(dir string) tree { return tree(shell.WorkTree(realPath(dir))) }

// realPath has no link in it, though the file need not exist.
func realPath(path string) string {
	dir := existingFolder(path)
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			return path
		}
		return filepath.Join(resolved, path[len(dir):])
	}
	return path
}

// git returns the entries that a command lists. What git cannot list, it cannot lose.
func git(ctx context.Context, dir string, args ...string) []string {
	out, _ := gitcmd.Git{Dir: dir, Options: []string{"--no-optional-locks"}}.Run(ctx, args...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 || (r == '\n' && !slices.Contains(args, "-z")) })
}

// file is one that differs from the last commit, with the two letters of its status.
type file struct {
	status, name string
	changed      time.Time
}

// uncommitted lists the files that a command selects, from the root.
func uncommitted(ctx context.Context, s shell.Selection) (files []file) {
	if !s.Staged && !s.Tracked && !s.Untracked && !s.Ignored {
		return nil
	}
	args := []string{"status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"}
	if s.Untracked || s.Ignored {
		args = append(args, "--untracked-files=all")
	}
	if s.Ignored {
		args = append(args, "--ignored")
	}
	for _, entry := range git(ctx, s.Dir, slices.Concat(args, []string{"--"}, s.Paths)...) {
		f := file{status: entry[:2], name: entry[len("?? "):]}
		if strings.HasSuffix(f.name, "/") && f.status != "!!" {
			// Git leaves a nested work tree alone.
			continue
		}
		if selected, special := map[string]bool{"??": s.Untracked, "!!": s.Ignored}[f.status]; selected ||
			(!special && (s.Tracked || (s.Staged && f.status[0] != ' '))) {
			files = append(files, f)
		}
	}
	return files
}

// changed tells which of paths differ from the last commit, or are ignored.
func (t tree) changed(ctx context.Context, paths []string) (map[string]bool, error) {
	args := []string{"status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored", "--"}
	out, err := gitcmd.Git{Dir: string(t), Options: []string{"--no-optional-locks", "--literal-pathspecs"}}.Run(ctx, append(args, paths...)...)
	found := map[string]bool{}
	for entry := range strings.FieldsFuncSeq(out, func(r rune) bool { return r == 0 }) {
		found[t.path(file{name: entry[len("?? "):]})] = true
	}
	return found, err
}

// unpushed lists the files of the commits that revisions have, and no remote.
func (t tree) unpushed(ctx context.Context, revisions ...string) (files []file) {
	args := []string{"log", "--format=", "--name-only", "--no-renames", "-z", "--not", "--remotes", "--not", "--end-of-options"}
	for _, name := range git(ctx, string(t), slices.Concat(args, revisions, []string{"--"})...) {
		files = append(files, file{name: name})
	}
	return files
}

func (t tree) path(f file) string { return filepath.Join(string(t), f.name) }

// holdsWork reports whether a file holds the work of the session with one journal, as
// seen by the session with the other.
func (t tree) holdsWork(ctx context.Context, f file, theirs, mine journal.Record) bool {
	path := t.path(f)
	undone := f.status != "" && theirs.Undone[path]
	if at, wrote := theirs.Wrote[path]; wrote && (at.Equal(f.changed) || (!undone && !t.settled(ctx, f, at))) {
		return true
	} else if f.changed.IsZero() || mine.Wrote[path].Equal(f.changed) {
		return false
	}
	// A script made it. Of two that ran then, the shorter is the less likely to be chance.
	length, ran := theirs.Running(string(t), f.changed)
	own, alsoRan := mine.Running(string(t), f.changed)
	return ran && (!alsoRan || length <= own)
}

// settled reports whether what a file held at a time has since been committed or undone.
// The index has the time at which it was last added or checked out.
func (t tree) settled(ctx context.Context, f file, at time.Time) bool {
	if f.status == "" || f.status == "??" || f.status == "!!" {
		return false
	}
	name := ":(literal)" + f.name
	for _, line := range git(ctx, string(t), "ls-files", "--debug", "--", name) {
		var seconds, nanos int64
		if _, err := fmt.Sscanf(line, " mtime: %d:%d", &seconds, &nanos); err == nil && f.status[0] == ' ' {
			return !time.Unix(seconds, nanos).Before(at)
		}
	}
	return len(git(ctx, string(t), "log", "-1", "--format=%H", "--since=@"+strconv.FormatInt(at.Unix()+1, 10), "--", name)) > 0
}
