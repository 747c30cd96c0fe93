// Package install sets a clone up for a harness, and undoes it. Shared parts go
// into the project's files, to be committed, and do nothing for a person who lacks
// the program. Personal parts go where a harness finds them from every work tree,
// and fail closed. It also writes the unit of a local service.
//
// It may import api, the project file, and the hooks and policy packages.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// Harness is a product that a project can be set up for.
type Harness struct {
	Name  string
	Title string
	// Next is what the user must still do in the product.
	Next string
	// Grants is true if an install permits policy.SafeCommands, and GrantsTools if
	// it permits hooks.SafeTools too.
	Grants, GrantsTools bool

	// folder is where the product keeps this user's settings, and signs are the files
	// of a project that show that somebody uses it there.
	folder string
	signs  []string
	shared func(p *project.Project) []part
	// personal is nil where only a commit brings the hooks to another work tree.
	personal func(s site) []part
	// obstacles are the user's choices in the product that keep hooks from firing.
	obstacles func(s site) []string
}

// edit leaves alone a text that needs no change.
type edit func(text string) (string, error)

// part is one thing in one file. Its path is from root, or else from the project's
// root, or is absolute for a file in the user's own folders.
type part struct {
	what, root, path string
	add, remove      edit
	// optional says that the hooks work without it.
	optional bool
}

func adding(p part) edit   { return p.add }
func removing(p part) edit { return p.remove }

// under moves parts to another work tree.
func under(root string, parts ...part) []part {
	parts = slices.Clone(parts)
	for i := range parts {
		parts[i].root = root
	}
	return parts
}

// leftover turns the parts that an earlier release wrote into ones that an install removes.
func leftover(parts ...part) []part {
	parts = slices.Clone(parts)
	for i := range parts {
		parts[i].add, parts[i].optional = parts[i].remove, true
	}
	return parts
}

// OnMachine reports whether this user has the product.
func (h Harness) OnMachine() bool {
	_, err := exec.LookPath(h.Name)
	return err == nil || exists(h.folder)
}

// Found lists the harnesses that this user or this project uses. One that only
// teammates use gets nothing personal.
func Found(p *project.Project) (found []Harness) {
	s := siteOf(p)
	for _, h := range Harnesses() {
		inProject := slices.ContainsFunc(h.signs, func(sign string) bool { return exists(filepath.Join(p.Root, sign)) })
		switch {
		case h.OnMachine() || s.has(h):
			found = append(found, h)
		case inProject:
			h.personal, h.Next = nil, ""
			found = append(found, h)
		}
	}
	return found
}

// EveryTree reports whether an install reaches a work tree that lacks the shared parts.
func (h Harness) EveryTree() bool { return h.personal != nil }

func (h Harness) personalParts(s site) []part {
	if h.personal == nil {
		return nil
	}
	return append(s.mark(h.Name), h.personal(s)...)
}

// Install plans the changes that set a clone up for some harnesses. It writes nothing.
// Only this work tree gets shared parts: in another, they would get in the way of a merge.
func Install(p *project.Project, harnesses ...Harness) (Plan, error) {
	home, err := os.UserHomeDir()
	if err != nil && len(harnesses) > 0 {
		return nil, api.Errorf(api.CodeInvalid, "your personal settings cannot be found: %v", err)
	}
	if sameFolder(home, p.Root) {
		return nil, api.Errorf(api.CodeInvalid,
			"%s is your home folder, where these settings would apply to every project; run this inside a project", p.Root)
	}
	s := siteOf(p)
	if s.besideTrees() {
		return nil, api.Errorf(api.CodeInvalid,
			"%s belongs to a bare clone and is no work tree; run this in one that `git worktree list` shows", p.Root)
	}
	parts := s.mark(wholeClone)
	for _, h := range harnesses {
		parts = slices.Concat(parts, h.shared(p), h.personalParts(s))
	}
	return plan(p.Root, parts, adding)
}

// Uninstall plans the changes that undo Install in every work tree. It writes nothing.
func Uninstall(p *project.Project, harnesses ...Harness) (Plan, error) {
	s := siteOf(p)
	var parts []part
	for _, h := range harnesses {
		for _, root := range s.roots {
			parts = append(parts, under(root, h.shared(p)...)...)
		}
		parts = append(parts, h.personalParts(s)...)
	}
	if len(harnesses) == len(Harnesses()) {
		parts = append(parts, s.mark(wholeClone)...)
	}
	return plan(p.Root, parts, removing)
}

// Install is the package's Install for one harness.
func (h Harness) Install(p *project.Project) (Plan, error) { return Install(p, h) }

// Uninstall is the package's Uninstall for one harness.
func (h Harness) Uninstall(p *project.Project) (Plan, error) { return Uninstall(p, h) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
