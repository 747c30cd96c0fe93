// Package testgit makes real git repositories and remotes in temp folders.
// Only tests import it.
package testgit

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit"
)

// Env returns the variables that cut git off from the machine's settings and
// give it an identity, for a process that does not inherit the test's own.
func Env() []string {
	return []string{
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "no_proxy=127.0.0.1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.invalid",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.invalid",
	}
}

// isolate changes the whole process, since the code under test starts git with
// the process's environment and parallel tests cannot call Setenv.
var isolate = sync.OnceFunc(func() {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GIT_") || name == "SSH_ASKPASS" {
			_ = os.Unsetenv(name)
		}
	}
	for _, entry := range Env() {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value)
	}
})

// Repo is a repository or a linked work tree. Its methods fail the test when
// git does.
type Repo struct {
	Dir string
	// Env is added to git's environment.
	Env []string
	tb  testing.TB
}

// At returns the repository in dir, which need not exist yet.
func At(tb testing.TB, dir string) *Repo {
	tb.Helper()
	program(tb)
	isolate()
	return &Repo{Dir: dir, tb: tb}
}

func program(tb testing.TB) string {
	tb.Helper()
	return testkit.Program(tb, "git", "git", "git")
}

// NewRemote makes a bare repository whose branch main has one commit.
func NewRemote(tb testing.TB) *Repo {
	tb.Helper()
	remote := At(tb, tb.TempDir())
	remote.Git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")
	remote.Git("update-ref", "refs/heads/main", remote.Git("commit-tree", "-m", "Start", remote.Git("mktree")))
	return remote
}

// Clone makes a checkout whose origin is r. Flags go to git clone.
func (r *Repo) Clone(flags ...string) *Repo {
	r.tb.Helper()
	clone := At(r.tb, r.tb.TempDir())
	args := append([]string{"clone", "--quiet", "--template="}, flags...)
	clone.Git(append(args, r.Dir, ".")...)
	return clone
}

// Worktree adds a linked work tree on a new branch.
func (r *Repo) Worktree(branch string) *Repo {
	r.tb.Helper()
	tree := At(r.tb, r.tb.TempDir())
	r.Git("worktree", "add", "--quiet", "-b", branch, tree.Dir)
	return tree
}

// Try runs git in the repository and returns all that it printed, trimmed.
func (r *Repo) Try(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = r.Dir, append(os.Environ(), r.Env...)
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

// Git is Try for a command that must succeed.
func (r *Repo) Git(args ...string) string {
	r.tb.Helper()
	output, err := r.Try(args...)
	if err != nil {
		r.tb.Fatalf("git %q: %v\n%s", args, err, output)
	}
	return output
}

// Commit writes one file, commits it with the subject, and returns the SHA.
func (r *Repo) Commit(file, content, subject string) string {
	r.tb.Helper()
	r.write(filepath.Join(r.Dir, file), content, 0o644)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--message", subject)
	return r.Git("rev-parse", "HEAD")
}

// Branch returns the SHA of a branch, or "" if there is none.
func (r *Repo) Branch(name string) string { return r.Ref("refs/heads/" + name) }

// Ref returns the SHA of a full ref name, or "" if there is none.
func (r *Repo) Ref(name string) string {
	sha, err := r.Try("show-ref", "--verify", "--hash", name)
	if err != nil {
		return ""
	}
	return sha
}

// AddRefs makes n packed refs that start with prefix, each at a commit of its own.
func (r *Repo) AddRefs(prefix string, n int) {
	r.tb.Helper()
	var commits, refs strings.Builder
	for i := range n {
		fmt.Fprintf(&commits, "commit refs/scratch\nmark :%d\ncommitter test <test@example.invalid> %[1]d +0000\ndata 0\n\nreset refs/scratch\n\nget-mark :%[1]d\n", i+1)
	}
	cmd := exec.Command("git", "fast-import", "--quiet")
	cmd.Dir, cmd.Stdin = r.Dir, strings.NewReader(commits.String())
	shas, err := cmd.Output()
	if err != nil {
		r.tb.Fatal(err)
	}
	refs.WriteString(r.Git("for-each-ref", "--format=%(objectname) %(refname)") + "\n")
	for i, sha := range strings.Fields(string(shas)) {
		fmt.Fprintf(&refs, "%s %s%06d\n", sha, prefix, i)
	}
	// With no header, git sorts the file when it packs it.
	r.write(filepath.Join(r.Dir, "packed-refs"), refs.String(), 0o644)
	r.Git("pack-refs", "--all")
}

// Hook sets one of the repository's own hooks to a shell script.
func (r *Repo) Hook(name, script string) {
	r.tb.Helper()
	dir := r.Git("rev-parse", "--path-format=absolute", "--git-common-dir")
	r.write(filepath.Join(dir, "hooks", name), "#!/bin/sh\n"+script+"\n", 0o755)
}

// Handler serves a bare repository over git's smart HTTP, at /remote.git.
func (r *Repo) Handler() http.Handler {
	r.tb.Helper()
	return &cgi.Handler{
		Path: program(r.tb), Args: []string{"http-backend"}, Root: "/remote.git",
		Env: append(Env(), "GIT_PROJECT_ROOT="+r.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"),
	}
}

func (r *Repo) write(path, content string, mode os.FileMode) {
	r.tb.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		r.tb.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		r.tb.Fatal(err)
	}
}
