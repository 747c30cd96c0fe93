package git_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

func TestBranchIsCreatedMovedAndDeleted(t *testing.T) {
	remote, a := oneHolder(t, "feat/x")
	a.grant(1)
	_, err := a.push("")
	wantFailure(t, err, "INVALID", "no branch")

	first := a.work("first")
	wantText(t, a.mustPush(first).String(), "created")
	wantText(t, a.mustPush(first).String(), "already")
	second := a.work("second")
	if pushed := a.mustPush(second); pushed.Old != first || pushed.New != second || pushed.Guarantee != git.GuaranteeFence {
		t.Errorf("got %+v", pushed)
	}
	wantBranch(t, remote, "feat/x", second)
	if tracking := a.Ref("refs/remotes/origin/feat/x"); tracking != second {
		t.Errorf("the remote-tracking branch is at %q", tracking)
	}
	wantText(t, a.mustPush("").String(), "deleted")
	wantBranch(t, remote, "feat/x", "")
	if log := a.Git("log", "--all", "--format=%s"); strings.Contains(log, "leasefence") {
		t.Errorf("fence commits show in the checkout's log:\n%s", log)
	}
	remote.Git("fsck", "--strict")
}

func TestLocalResolvesTheBranchOnce(t *testing.T) {
	_, a := oneHolder(t, "main")
	a.Git("branch", "idle")
	a.Git("tag", "main")
	idle, head := a.Branch("idle"), a.work("on main")
	for name, want := range map[string][2]string{
		"": {"git:main", head}, "HEAD": {"git:main", head}, "main": {"git:main", head},
		"idle": {"git:idle", idle}, "absent": {"git:absent", ""},
	} {
		branch, sha, err := a.remote().Local(t.Context(), name)
		must(t, err)
		if got := [2]string{branch.Resource().Name, sha}; got != want {
			t.Errorf("%q is %v, want %v", name, got, want)
		}
	}
	a.Git("switch", "--detach")
	_, _, err := a.remote().Local(t.Context(), "")
	wantFailure(t, err, "INVALID", "detached")
	a.Git("switch", "--orphan", "new")
	_, _, err = a.remote().Local(t.Context(), "")
	wantFailure(t, err, "INVALID", "no commit yet")
}

func TestLinkedWorkTreesAreSeparateHolders(t *testing.T) {
	remote, a := oneHolder(t, "shared")
	b := newHolder(t, a.Worktree("b"), "B", "shared")
	a.grant(33)
	b.grant(34)
	a.refused(a.work("stale"), api.ReasonSuperseded)
	wantBranch(t, remote, "shared", b.mustPush(b.work("B's")).New)
}

func TestShallowCloneKeepsItsDepthAndAFullOneStaysFull(t *testing.T) {
	remote, a := oneHolder(t, "main")
	a.grant(1)
	a.mustPush(a.work("one"))
	a.mustPush(a.work("two"))
	b := newHolder(t, remote.Clone("--no-local", "--depth=1"), "B", "main")
	boundary := b.Git("rev-parse", "HEAD")
	a.mustPush(a.work("three"))

	wantText(t, strings.Join(b.grant(2).Lines, "\n"), "1 commit that this checkout lacks", `"three"`)
	wantText(t, b.refused(b.work("blind"), api.ReasonChanged).Message, "shallow")
	b.Git("pull", "--rebase")
	b.mustPush(b.Git("rev-parse", "HEAD"))
	b.Git("commit", "--amend", "--message", "amended")
	wantBranch(t, remote, "main", b.mustPush(b.Git("rev-parse", "HEAD")).New)
	if shallow, _ := os.ReadFile(filepath.Join(b.Dir, ".git", "shallow")); string(shallow) != boundary+"\n" {
		t.Errorf("the shallow boundary is %q, want %s", shallow, boundary)
	}
	a.grant(3)
	if a.Git("rev-parse", "--is-shallow-repository") != "false" {
		t.Error("reading the fence made a full clone shallow")
	}
}

func TestBranchNamesStayText(t *testing.T) {
	t.Parallel()
	for _, name := range []string{
		"-f", "--delete", "+main", "fix/café", "fix/cafe\u0301", "修正", "a\u00a0b", "$(touch${IFS}x);`id`|&>'\"!#", "x/refs/heads/main", "Cargo.lock.x",
	} {
		t.Run(name, func(t *testing.T) {
			remote, a, b := twoHolders(t, name)
			main := remote.Branch("main")
			a.grant(1)
			sha := a.work("first")
			a.Git("update-ref", "refs/heads/"+name, sha)
			if _, local, err := a.remote().Local(t.Context(), name); local != sha {
				t.Fatalf("the local branch is %q, %v", local, err)
			}
			a.mustPush(sha)
			b.grant(2)
			a.refused(a.work("stale"), api.ReasonSuperseded)
			wantBranch(t, remote, name, sha)
			wantBranch(t, remote, "main", main)
		})
	}
}

func TestNamesAreRefusedExactlyWhenGitRefusesThem(t *testing.T) {
	_, a := oneHolder(t, "main")
	for _, name := range []string{
		"my branch", "a..b", "Cargo.lock", "a.lock/b", ".a", "a/.b", "a.", "a./b", "a/", "/a", "a//b", "a:b", "a^", "a~1", "a?", "a*",
		"a[", "a]", `a\b`, "a@{1}", "a@b", "a\tb", "a\x7f", "", "a{b}", "a=b",
	} {
		_, gitErr := a.Try("check-ref-format", "refs/heads/"+name)
		if _, err := a.remote().Branch(name); errors.Is(err, api.ErrInvalid) != (gitErr != nil) {
			t.Errorf("%q: we say %v, and git says %v", name, err, gitErr)
		}
	}
	for _, name := range []string{"HEAD", "refs/heads/main", "caf\xe9"} {
		_, err := a.remote().Branch(name)
		wantFailure(t, err, "INVALID")
	}
}

func TestFenceOfABranchIsNotInTheWayOfOneBelowIt(t *testing.T) {
	remote, a := oneHolder(t, "db")
	a.grant(1)
	a.branch, a.last = "db/x", nil
	a.grant(2)
	wantBranch(t, remote, "db/x", a.mustPush(a.work("x")).New)

	a.branch, a.last = "db", nil
	a.grant(3)
	a.Hook("pre-push", "echo ran >> .git/runs")
	_, err := a.push(a.work("db"))
	wantFailure(t, err, "cannot create")
	if runs, _ := os.ReadFile(filepath.Join(a.Dir, ".git", "runs")); string(runs) != "ran\n" {
		t.Errorf("a push that can never land was tried again: %q", runs)
	}
}

func TestRefsThatOnlyEndInTheNameAreNotTheBranch(t *testing.T) {
	remote, a := oneHolder(t, "x")
	for _, ref := range []string{"refs/heads/feat/x", "refs/tags/x", "refs/other/refs/heads/x", "refs/other/" + a.fenceRef()} {
		remote.Git("update-ref", ref, "main")
	}
	wantText(t, a.grant(1).Lines[0], "does not exist")
	a.mustPush(a.work("x"))
}

func TestBranchesThatDifferInCaseShareAFenceButNotASHA(t *testing.T) {
	remote, a, b := twoHolders(t, "Fix")
	a.grant(33)
	upper := a.mustPush(a.work("upper")).New

	b.branch = "FIX"
	wantText(t, b.grant(34).Lines[0], `"Fix"`, upper[:12])
	a.refused(a.work("stale"), api.ReasonSuperseded)
	b.branch = "Fix"
	b.refused(b.work("blind"), api.ReasonChanged)
	b.Git("pull", "--rebase", "origin", "Fix")
	wantBranch(t, remote, "Fix", b.mustPush(b.Git("rev-parse", "HEAD")).New)

	if _, err := os.Stat(filepath.Join(remote.Dir, "head")); err == nil {
		return // This file system cannot hold both spellings.
	}
	b.branch = "fix"
	if pushed := b.mustPush(b.work("lower")); pushed.Old != "" {
		t.Errorf("fix was taken for Fix: %+v", pushed)
	}
	if state, text := b.read(); len(state.Branches) != 2 {
		t.Errorf("the state is:\n%s", text)
	}
}

func TestPushThatLandedBeforeAKillIsTheHoldersOwn(t *testing.T) {
	remote, a := oneHolder(t, "main")
	a.grant(1)
	var pending guard.Version
	request := git.PushRequest{Fence: a.fence, SHA: a.work("one"), Last: a.last, Intend: func(v guard.Version) error { pending = v; return nil }}
	_, err := a.guard().Push(t.Context(), request)
	must(t, err)

	// The holder never recorded that, and has been parked and sealed anew since.
	request.Fence, request.SHA, request.Pending = a.lease(2), a.work("two"), pending
	must(t, a.guard().Seal(t.Context(), request.Fence))
	_, err = a.guard().Push(t.Context(), request)
	must(t, err)
	wantBranch(t, remote, "main", request.SHA)
}

func TestLostOrDamagedCacheCostsOnlyARead(t *testing.T) {
	remote, a := oneHolder(t, "main")
	a.grant(1)
	files, _ := filepath.Glob(filepath.Join(a.Dir, ".git", "leasefence", "tips", "*"))
	if len(files) != 1 {
		t.Fatalf("the cache has %v", files)
	}
	old, err := os.ReadFile(files[0])
	must(t, err)
	for _, content := range []string{"", "{", `{"version":2}`, string(old)} {
		must(t, os.WriteFile(files[0], []byte(content), 0o644))
		wantBranch(t, remote, "main", a.mustPush(a.work("after "+content)).New)
	}
}

func TestRemoteIsReadWherePushesGo(t *testing.T) {
	upstream, a := oneHolder(t, "main")
	start, fork := upstream.Branch("main"), upstream.Clone("--bare")
	a.Git("remote", "set-url", "--push", "origin", fork.Dir)
	a.grant(1)
	a.mustPush(a.work("one"))
	a.grant(2)
	wantBranch(t, fork, "main", a.mustPush(a.work("two")).New)
	wantBranch(t, upstream, "main", start)

	a.Git("remote", "set-url", "--push", "--add", "origin", upstream.Dir)
	wantFailure(t, a.guard().Seal(t.Context(), a.lease(3)), "INVALID", "several URLs")
}

func TestMissingRepositoryOrRemoteIsNamed(t *testing.T) {
	_, a := oneHolder(t, "main")
	a.Git("remote", "remove", "origin")
	wantFailure(t, a.guard().Seal(t.Context(), a.lease(1)), "INVALID", `no remote "origin"`)
	a.Repo = testgit.At(t, t.TempDir())
	wantFailure(t, a.guard().Seal(t.Context(), a.lease(1)), "INVALID", "not in a git repository")
	for _, name := range []string{"--upload-pack=x", "https://127.0.0.1/x.git", "../x", ""} {
		_, err := git.Open(a.Dir, name).List(t.Context())
		wantFailure(t, err, "INVALID")
	}
}

func TestSHA256RepositoryWithNoCommitsYet(t *testing.T) {
	t.Parallel()
	remote, a := testgit.At(t, t.TempDir()), newHolder(t, testgit.At(t, t.TempDir()), "A", "main")
	remote.Git("init", "--bare", "--object-format=sha256")
	a.Git("init", "--object-format=sha256")
	a.Git("remote", "add", "origin", remote.Dir)
	a.grant(1)
	wantBranch(t, remote, "main", a.mustPush(a.work("first")).New)
}

func TestGitsLanguageDoesNotMatter(t *testing.T) {
	t.Setenv("LC_ALL", "C.UTF-8")
	t.Setenv("LANGUAGE", "de")
	remote := testgit.NewRemote(t)
	a := newHolder(t, remote.Clone(), "A", "main")
	remote.Git("config", "receive.advertiseAtomic", "false")
	a.grant(1)
	wantText(t, a.mustPush(a.work("één")).Weaker, "atomic")
	a.Repo = testgit.At(t, t.TempDir())
	wantFailure(t, a.guard().Seal(t.Context(), a.lease(1)), "not in a git repository")
}
