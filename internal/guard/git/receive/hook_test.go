package receive_test

import (
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

var mainFence = fenceref.Of("refs/heads/main")

func TestHooksTakeTheGuardsPushAndAPlainOneWithTheSecret(t *testing.T) {
	remote, clone := guarded(t)
	server := httptest.NewServer(remote.Handler())
	defer server.Close()
	for i, url := range []string{remote.Dir, server.URL + "/remote.git"} {
		clone.Git("remote", "set-url", "origin", url)
		fence := seal(t, clone, api.Token(33+i))
		clone.Git(plainPush(fence)...)
		wantHead(t, remote, clone)

		last := guard.Version{"refs/heads/main": remote.Branch("main")}
		for _, sha := range []string{clone.Commit("work", url, "More"), "", clone.Branch("main")} {
			part := git.Part{Branch: branchOf(t, clone, "main"), PushRequest: git.PushRequest{Fence: fence, SHA: sha, Last: last, TakeOver: sha == ""}}
			pushed, err := git.Open(clone.Dir, "origin").Push(t.Context(), []git.Part{part}, nil, git.Options{})
			if last = pushed[0].Version; err != nil || remote.Branch("main") != sha {
				t.Fatalf("pushing %q to %s: %v", sha, url, err)
			}
		}
		clone.Commit("work", "x", "Next")
	}
	if left, _ := filepath.Glob(filepath.Join(remote.Dir, "leasefence-ticket-*")); left != nil {
		t.Errorf("tickets were left: %v", left)
	}
}

func TestHooksRefuseEveryTokenButTheHoldersOwn(t *testing.T) {
	remote, clone := guarded(t)
	refused(t, remote, clone, "No lease has sealed", plainPush(lease(33))...)
	stale := seal(t, clone, 33)
	seal(t, clone, 34)

	refused(t, remote, clone, `last granted to "holder-34"`, plainPush(stale)...)
	refused(t, remote, clone, "carries no token", "push")
	refused(t, remote, clone, "No lease has sealed", plainPush(lease(35))...)
	refused(t, remote, clone, "is not a token", "push", "-o", "fence=soon")
	refused(t, remote, clone, "copied from a message", "push", "-o", "fence=34")
	stale.Token = 34
	refused(t, remote, clone, "copied from a message", plainPush(stale)...)
	stale.Secret = lease(34).Digest()
	refused(t, remote, clone, "copied from a message", plainPush(stale)...)
}

func TestNoClientFlagGetsAroundTheHooks(t *testing.T) {
	remote, clone := guarded(t)
	seal(t, clone, 33)
	remote.Git("symbolic-ref", "refs/heads/alias", "refs/heads/main")
	clone.Git("branch", "free")
	for _, command := range []string{
		"push -f", "push -uf origin main", "push origin main --force", "push --force-with-lease", "push --no-verify", "push origin +main",
		"push origin :main", "push -d origin main", "push --mirror", "push --prune origin refs/tags/*:refs/heads/*",
		"-c remote.origin.push=+main push", "-c remote.origin.mirror=true push", "-c alias.x=push x", "push --atomic origin free main",
		"push origin main:alias", "push origin main:MAIN", "push origin main:main/below", "send-pack --force " + remote.Dir + " main",
	} {
		refused(t, remote, clone, "leasefence:", strings.Fields(command)...)
	}
	clone.Git("push", "origin", "free")
}

func TestFenceMovesOnlyByAProperStep(t *testing.T) {
	remote, clone := guarded(t)
	seal(t, clone, 33)
	fence := seal(t, clone, 34)
	local := gitcmd.Git{Dir: clone.Dir}
	tip, err := fenceref.Load(t.Context(), local, remote.Ref(mainFence))
	must(t, err)
	move := fenceref.Move{Ref: "refs/heads/main", Old: remote.Branch("main"), New: clone.Branch("main")}
	with := func(step fenceref.Step) []string {
		must(t, step.Write(t.Context(), fenceref.Author{Git: local, EmptyTree: clone.Git("mktree")}))
		return []string{"push", "--force", "--atomic", "origin", step.ID + ":" + mainFence, "main"}
	}
	copied := lease(33)
	copied.Token = 34
	withDigest := fenceref.Next(tip, copied, fenceref.Push, move)
	withDigest.Digest = tip.Digest
	elsewhere := guard.NewFence("other", "x", 99, "id")

	refused(t, remote, clone, "would delete the fence", "push", "origin", ":"+mainFence)
	refused(t, remote, clone, "FENCED", "push", "--force", "origin", tip.Parent+":"+mainFence)
	refused(t, remote, clone, "not written by leasefence", "push", "--force", "origin", "main:"+mainFence)
	refused(t, remote, clone, "is not the fence of", "push", "origin", tip.ID+":"+fenceref.Of("refs/heads/other"))
	refused(t, remote, clone, "FENCED", with(fenceref.Next(tip, lease(33), fenceref.Push, move))...)
	refused(t, remote, clone, "does not prove", with(withDigest)...)
	refused(t, remote, clone, "must raise the token", with(fenceref.Next(tip, copied, fenceref.Seal, move))...)
	refused(t, remote, clone, "not a child", with(fenceref.Next(fenceref.Step{}, lease(35), fenceref.Seal, move))...)
	refused(t, remote, clone, "namespace", with(fenceref.Next(tip, elsewhere, fenceref.Seal, move))...)
	refused(t, remote, clone, "carries no token", with(fenceref.Next(tip, lease(35), fenceref.Seal, move))...)
	clone.Git(with(fenceref.Next(tip, fence, fenceref.Push, move))...)
	wantHead(t, remote, clone)
}

// gate makes one of the repository's own hooks stop a push of main. It starts
// that push, and returns once it has stopped. Calling open lets it go on.
func gate(t *testing.T, remote, clone *testgit.Repo, hook string, push []string) (open func() (string, error)) {
	remote.Hook(hook, `grep -q ' refs/heads/main$' && [ "${1:-prepared}" = prepared ] || exit 0
touch stopped; while [ -e stopped ]; do sleep 0.02; done`)
	stopped := filepath.Join(remote.Dir, "stopped")
	var output string
	done := make(chan error, 1)
	go func() {
		var err error
		output, err = clone.Try(push...)
		done <- err
	}()
	testkit.Eventually(t, "the push to stop", func() bool { _, err := os.Stat(stopped); return err == nil })
	return func() (string, error) {
		must(t, errors.Join(os.Remove(filepath.Join(remote.Dir, "hooks", hook)), os.Remove(stopped)))
		err := <-done
		return output, err
	}
}

func TestTokenIsCheckedAgainWhenTheRefIsUpdated(t *testing.T) {
	for _, refspec := range []string{"main", ":main"} {
		t.Run(refspec, func(t *testing.T) {
			remote, clone := guarded(t)
			start := remote.Branch("main")
			open := gate(t, remote, clone, "pre-receive", plainPush(seal(t, clone, 33), "origin", refspec))
			seal(t, remote.Clone(), 34)
			if output, err := open(); err == nil || !strings.Contains(output, "FENCED") || remote.Branch("main") != start {
				t.Fatalf("33 passed, 34 was sealed, and 33 got %v:\n%s", err, output)
			}
		})
	}
}

func TestSealWaitsForAPushThatPassedItsLastCheck(t *testing.T) {
	remote, clone := guarded(t)
	next := branchOf(t, remote.Clone(), "main")
	open := gate(t, remote, clone, "reference-transaction", plainPush(seal(t, clone, 33)))
	before := remote.Ref(mainFence)
	seen := make(chan string, 1)
	go func() {
		if err := next.Seal(t.Context(), lease(34)); err != nil {
			t.Error(err)
		}
		seen <- remote.Branch("main")
	}()
	testkit.Eventually(t, "the fence to move", func() bool { return remote.Ref(mainFence) != before })
	// A whole clone gives a seal that does not wait the time to return.
	remote.Clone("--no-local")
	if output, err := open(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	if got := <-seen; got != clone.Branch("main") {
		t.Errorf("the new holder read %s, and then the old one's push landed", got)
	}
}

func TestAdminGetsThroughOnlyOnTheRecord(t *testing.T) {
	t.Parallel()
	remote := testgit.NewRemote(t)
	installed := install(t, remote)
	clone := remote.Clone()
	sha := clone.Commit("fix", "x", "Fix")
	seal(t, clone, 33)
	key := "fence-admin=" + installed.AdminKey

	refused(t, remote, clone, "not this repository's admin key", "push", "-o", "fence-admin=guess", "-o", "fence-reason=x")
	refused(t, remote, clone, "not this repository's admin key", "push", "-o", "fence-admin", "-o", "fence-reason=x")
	refused(t, remote, clone, "fence-reason", "push", "-o", key)
	must(t, os.Mkdir(installed.OverrideLog, 0o755))
	refused(t, remote, clone, "cannot be recorded", "push", "-o", key, "-o", "fence-reason=x")
	must(t, os.Remove(installed.OverrideLog))

	clone.Git("push", "-o", key, "-o", `fence-reason=hotfix "$(id)"`, "origin", "main", ":"+mainFence)
	wantHead(t, remote, clone)
	log := read(t, installed.OverrideLog)
	if strings.Count(log, "\n") != 1 || !strings.Contains(log, `"hotfix \"$(id)\""`) || !strings.Contains(log, sha) || strings.Contains(log, installed.AdminKey) {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestMaintenanceOnTheHostIsNotHindered(t *testing.T) {
	remote, clone := guarded(t)
	fence := seal(t, clone, 33)
	remote.Git("gc", "--quiet")
	remote.Git("update-ref", "refs/heads/main", remote.Git("commit-tree", "-m", "By hand", "main^{tree}"))
	clone.Git(plainPush(fence, "origin", ":main")...)
	clone.Git(plainPush(fence, "origin", "main")...)
	wantHead(t, remote, clone)
}

func TestDiagnosisFindsTheHooks(t *testing.T) {
	remote, clone := guarded(t)
	install(t, remote, "main", "Feat/*")
	origin := git.Open(clone.Dir, "origin")
	d, err := origin.Diagnose(t.Context())
	if err != nil || d.Guarantee != git.GuaranteeHooks || !d.Confirmed || !slices.Equal(d.Guarded, []string{"feat/*", "main"}) {
		t.Errorf("got %+v, %v", d, err)
	}
	remote.Git("config", "--unset", "core.hooksPath")
	if d, err := origin.Diagnose(t.Context()); d.Guarantee != git.GuaranteeFence {
		t.Errorf("with the hooks switched off: %+v, %v", d, err)
	}
}
