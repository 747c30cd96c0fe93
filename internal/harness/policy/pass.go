package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/idle"
	"github.com/leasefence/leasefence/internal/harness/shell"
	"github.com/leasefence/leasefence/internal/text"
)

// A wildcard that touches a word matches names that lack the word.
var vague = text.Pattern(`(?i)[a-z0-9][*?]|[*?][a-z0-9]|\[|^[^a-z0-9]*$`)

func isVague(pattern string) bool { return vague().MatchString(pattern) }

func (c *call) passPath() string { return idle.Path(c.Harness.Name, c.Session) }

// draftPass returns a pass with which the harmless calls of an idle holder may skip the
// hook, or nil. It comes before the look at the protected files, so that a change during
// that look ends the pass. Failing to make one only costs time.
func (c *call) draftPass(a *agent.Agent) *idle.Pass {
	folder, err := a.Folder()
	if err != nil || c.passPath() == "" || c.Subagent != "" || !c.Harness.Skips || !a.Idle() || idle.Holds(c.passPath(), c.Dir) != nil {
		return nil
	}
	if here, _ := c.protectedFiles([]string{c.Dir}); len(here) > 0 {
		return nil
	}
	p := a.Project
	pass := &idle.Pass{Root: p.Root, Dir: c.Dir, Tree: string(treeOf(c.Dir)), Journal: c.journal(), Words: shell.Words(), Names: []string{"leasefence"}}
	pass.Watch(folder)
	pass.Watch(filepath.Join(p.Root, project.FileName))
	pass.Watch(p.FilePath)
	for _, r := range table(p) {
		words, vague := r.words()
		if pass.Words = append(pass.Words, words...); vague {
			return nil
		}
	}
	for _, r := range p.Resources {
		if _, isBranch := project.Branch(r.Resource); isBranch {
			continue
		}
		names := append([]api.Resource{r.Resource}, r.Paths...)
		if slices.ContainsFunc(names, func(name api.Resource) bool { return isVague(name.Name) }) {
			return nil
		}
		for _, name := range names {
			if pass.Names = append(pass.Names, idle.Split(name.Name)...); !watchFolders(pass, filepath.Join(p.Root, name.Name)) {
				return nil
			}
		}
		if r.Database != nil && !watchFolders(pass, r.Database.Dir) {
			return nil
		}
	}
	return pass
}

// watchFolders lets the pass end when any folder at or under a path gains or loses a
// file. It is false if they are too many to look at in every call.
func watchFolders(pass *idle.Pass, root string) bool {
	const maxWatched = 1000
	pass.Watch(root)
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			pass.Watch(filepath.Join(root, name))
		}
		if len(pass.Stamps) > maxWatched {
			return fs.SkipAll
		}
		return nil
	})
	return len(pass.Stamps) <= maxWatched
}

// endPass is for the start or end of a turn, after which the session may run in
// another process.
func (c *call) endPass() { _ = os.Remove(c.passPath()) }
