package receive_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/receive"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

const asHook = "as-receive-hook"

// TestMain lets the installed scripts run this test program as their command.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != asHook {
		os.Exit(m.Run())
	}
	if err := receive.Run(context.Background(), os.Args[2:], os.Stdin); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func install(t *testing.T, remote *testgit.Repo, branches ...string) receive.Installed {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	installed, err := receive.Install(t.Context(), remote.Dir, receive.Options{Branches: branches, Command: []string{self, asHook}})
	must(t, err)
	return installed
}

// guarded makes a remote with hooks on main, and a clone with a commit to push.
func guarded(t *testing.T) (remote, clone *testgit.Repo) {
	t.Parallel()
	remote = testgit.NewRemote(t)
	remote.Git("config", "receive.denyDeleteCurrent", "ignore")
	install(t, remote, "main")
	clone = remote.Clone()
	clone.Commit("work", "x", "Work")
	return remote, clone
}

func branchOf(t *testing.T, clone *testgit.Repo, name string) *git.Branch {
	t.Helper()
	remote := git.Open(clone.Dir, "origin")
	branch, err := remote.Branch(name)
	must(t, err)
	return branch
}

func lease(token api.Token) guard.Fence {
	return guard.NewFence("default", "holder-"+token.String(), token, "lease-"+token.String())
}

func seal(t *testing.T, clone *testgit.Repo, token api.Token) guard.Fence {
	t.Helper()
	must(t, branchOf(t, clone, "main").Seal(t.Context(), lease(token)))
	return lease(token)
}

// plainPush is the git command of a holder that does not use leasefence push.
func plainPush(fence guard.Fence, args ...string) []string {
	return append([]string{"push", "-o", "fence=" + fence.Token.String(), "-o", "fence-secret=" + fence.Secret}, args...)
}

// refused runs git, and expects it to fail saying so and to change nothing.
func refused(t *testing.T, remote, clone *testgit.Repo, saying string, args ...string) {
	t.Helper()
	before := remote.Git("for-each-ref")
	if output, err := clone.Try(args...); err == nil || !strings.Contains(output, saying) {
		t.Errorf("git %q: got %v, want a refusal with %q:\n%s", args, err, saying, output)
	}
	if after := remote.Git("for-each-ref"); after != before {
		t.Fatalf("git %q changed the remote from\n%s\nto\n%s", args, before, after)
	}
}

func wantHead(t *testing.T, remote, clone *testgit.Repo) {
	t.Helper()
	if got, want := remote.Branch("main"), clone.Git("rev-parse", "HEAD"); got != want {
		t.Fatalf("main is at %q, want %s", got, want)
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
