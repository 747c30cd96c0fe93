// Package worktree says what a work tree holds of a resource: which files are its
// own work, since when, and what others have committed. It asks git and the file
// system, changes no ref and no file of the work tree, and never calls the service.
package worktree

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// Tree is a project's work tree, for one command.
type Tree struct {
	project *project.Project
	// Git runs at the top of the repository. Its Dir is empty if there is none.
	Git gitcmd.Git
	// Prefix leads from there to the project's root. It is empty, or ends in a slash.
	Prefix string
	// commonDir is git's folder for what all work trees of a clone share.
	gitDir, commonDir string

	// Listed is the remote's refs, once they are known.
	Listed map[string]string
	// asked is true once the remote has been asked for them.
	asked bool
	// present has the commits among them that this clone is known to have.
	present   map[string]bool
	tips      *Tips
	refsStamp func() string
}

// Open starts no process.
func Open(p *project.Project) *Tree {
	t := &Tree{project: p, present: map[string]bool{}}
	t.refsStamp = sync.OnceValue(t.stampRefs)
	var top string
	if top, t.gitDir, t.commonDir = project.GitDirs(p.Root); t.Tracked() {
		t.Git = gitcmd.Git{Dir: top, Options: []string{"--no-optional-locks", "-c", "log.showSignature=false", "-c", "log.follow=false"}}
		if rel, _ := filepath.Rel(top, p.Root); rel != "." {
			t.Prefix = filepath.ToSlash(rel) + "/"
		}
	}
	return t
}

// HasGitDir reports whether top is the top of a work tree whose folder of git's is gitDir.
func HasGitDir(top, gitDir string) bool {
	found, dir, _ := project.GitDirs(top)
	own, err := os.Stat(dir)
	named, _ := os.Stat(gitDir)
	return found == top && err == nil && os.SameFile(own, named)
}

// Tracked reports whether the project is in a git repository.
func (t *Tree) Tracked() bool { return t.gitDir != "" }

// Name tells this work tree from every other.
func (t *Tree) Name() string {
	return api.Clip(api.Printable(host()+":"+t.project.Root), api.MaxNameBytes)
}

func host() string {
	name, _ := os.Hostname()
	return name
}

// Local returns the root of a work tree that Name gave, if it is on this machine.
func Local(name string) (root string, ok bool) { return strings.CutPrefix(name, host()+":") }

// Branch returns the one checked out, or nothing. Every command asks, so it reads
// the file itself.
func (t *Tree) Branch() string {
	head, _ := os.ReadFile(filepath.Join(t.gitDir, "HEAD"))
	branch, attached := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: "+heads)
	if !t.Tracked() || !attached || branch == ".invalid" {
		return ""
	}
	return branch
}

const heads = "refs/heads/"

// Tips is where the refs are that work is measured against.
type Tips struct {
	// Head is empty before the first commit.
	Head string
	// Default is the default branch's name, and Base its tip as this clone knows it.
	// Both are empty if there is none.
	Default, Base string
}

// Tips takes the default branch from the remote's HEAD, or else from its usual names.
// If ctx has ended they are empty, and the next command for git fails.
func (t *Tree) Tips(ctx context.Context) Tips {
	if !t.Tracked() {
		return Tips{}
	} else if t.tips != nil {
		return *t.tips
	}
	remote, branch := t.tracking(), t.Branch()
	names := []string{remote + "HEAD"}
	for _, place := range []string{remote, heads} {
		names = append(names, place+"main", place+"master", place+"trunk", place+"develop")
		if place == remote && branch != "" {
			// The only branch that was ever pushed is as good as the default.
			names = append(names, remote+branch)
		}
	}
	list := []string{"for-each-ref", "--format=%(refname) %(objectname) %(symref)", heads + cmp.Or(branch, "HEAD")}
	listing, err := t.recall(ctx, "", append(list, names...)...)
	if err != nil && ctx.Err() == nil {
		// Where git is missing or refuses the folder, as in some containers, nothing is committed.
		t.gitDir = ""
		return Tips{}
	}
	refs := map[string][]string{}
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		refs[fields[0]] = fields[1:]
	}
	var tips Tips
	if i := slices.IndexFunc(names, func(name string) bool { return refs[name] != nil }); i >= 0 {
		found := append([]string{names[i]}, refs[names[i]][1:]...)
		tips.Base, tips.Default = refs[names[i]][0], strings.TrimPrefix(strings.TrimPrefix(found[len(found)-1], remote), heads)
	}
	if own := refs[heads+branch]; own != nil {
		tips.Head = own[0]
	} else if branch == "" {
		tips.Head, _ = t.recall(ctx, "", "rev-parse", "--quiet", "--verify", "HEAD")
	}
	if err == nil {
		t.tips, t.present[tips.Base], t.present[tips.Head] = &tips, true, true
	}
	return tips
}

// tracking is what the names of the remote's branches start with here.
func (t *Tree) tracking() string { return "refs/remotes/" + t.project.Remote + "/" }

// Pathspecs select the files of a resource, and maybe more.
func (t *Tree) Pathspecs(r api.Resource) []string {
	specs := []string{"--", ":(literal,icase)" + t.Prefix + r.Name}
	for _, pattern := range t.project.Paths(r) {
		// Git knows no braces, so everything from the first is left open.
		if before, _, braces := strings.Cut(pattern, "{"); braces {
			specs = append(specs, ":(icase)"+t.Prefix+strings.ReplaceAll(before, "**/", "*")+"*")
			continue
		}
		specs = append(specs, ":(literal,icase)"+t.Prefix+pattern, ":(glob,icase)"+t.Prefix+pattern, ":(glob,icase)"+t.Prefix+pattern+"/**")
	}
	return specs
}

// Within reports whether a path from the project's root is a file of a protected
// resource. What tools leave beside their input is none, even if git does not ignore it.
func (t *Tree) Within(r api.Resource, path string) bool {
	return filepath.IsLocal(path) && !slices.ContainsFunc(strings.Split(path, "/"), litter) &&
		slices.ContainsFunc(t.project.ProtectedBy([]string{path}), r.Overlaps)
}

func litter(name string) bool {
	return slices.Contains([]string{"__pycache__", ".DS_Store", ".git", ".leasefence"}, name) ||
		strings.HasPrefix(name, ".leasefence-") || strings.HasPrefix(name, ".#") ||
		slices.ContainsFunc([]string{"~", ".swp", ".swo", ".pyc"}, func(end string) bool { return strings.HasSuffix(name, end) })
}

func (t *Tree) abs(path string) string {
	return filepath.Join(t.project.Root, filepath.FromSlash(path))
}
