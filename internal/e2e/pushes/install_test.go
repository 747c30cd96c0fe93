//go:build unix

package pushes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

// heldUp gives A a commit for main, which B holds.
func heldUp(t *testing.T) (*team, member) {
	tm := newTeam(t)
	a := tm.holder("A")
	tm.holder("B").ok("acquire", "git:main")
	a.work("by A")
	return tm, a
}

func TestInstallOutlivesChangesToTheRemote(t *testing.T) {
	tm, a := heldUp(t)
	a.Git("remote", "remove", "origin")
	a.Git("remote", "add", "origin", tm.remote.Dir)
	tm.wantText(a.refused("origin", "main"), "HELD")
	for _, change := range [][]string{
		{"--push", "origin", tm.remote.Dir}, {"--push", "origin", tm.remote.Dir + "/"},
	} {
		a.Git(append([]string{"remote", "set-url"}, change...)...)
		tm.wantText(a.exits(1, "doctor"), "goes around the guard", "fix: leasefence install git\n")
		p, err := project.Find(a.Dir)
		for _, want := range []bool{true, false} {
			if repaired, failure := git.Of(p).Repair(t.Context()); repaired != want || failure != nil || err != nil {
				t.Fatalf("after %q: repaired is %v: %v, %v", change, repaired, err, failure)
			}
		}
		tm.wantText(a.refused("origin", "main"), "HELD")
		a.Git("push", "--force", "origin", "main:topic")
		a.ok("doctor")
	}
}

func TestPushURLInAnotherSpellingStaysFenced(t *testing.T) {
	t.Parallel()
	remote, ssh := testgit.NewRemote(t), filepath.Join(t.TempDir(), "ssh")
	if err := os.WriteFile(ssh, []byte("#!/bin/sh\nfor last; do :; done\ncd /\neval \"exec git ${last#git-}\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(t.TempDir(), "app.git")
	if err := os.Symlink(remote.Dir, dir); err != nil {
		t.Fatal(err)
	}
	tm := teamOn(t, remote, testgit.Access{URL: "host.invalid:" + dir, Settings: []string{"core.sshCommand=" + ssh}})
	for i, address := range []string{"git@host.invalid:" + dir[1:], "ssh://git@host.invalid" + dir} {
		a, b := tm.holder("A"), tm.holder("B")
		a.Git("remote", "set-url", "--push", "origin", address)
		b.ok("acquire", "git:main")
		sha := a.work(fmt.Sprint("change ", i))
		tm.wantText(a.refused(), "HELD")
		b.ok("release")
		a.Git("push")
		tm.wantText(a.ok("timeline", "git:main"), sha[:12], "!arrived")
		a.work(fmt.Sprint("more ", i))
		a.ok("run", "git:main", "--", tm.program, "push")
		a.ok("doctor")
		a.Git("ls-remote", address)
		// A remote that is moved to that URL fetches from it directly.
		a.Git("remote", "set-url", "origin", address)
		tm.wantText(a.Git("remote", "get-url", "origin"), "!leasefence")
	}
}

// Only a git with hooks in its config, as the one that jj comes with, can stop these.
func TestPushThatNoRuleCatchesIsStoppedAndMendsTheInstall(t *testing.T) {
	jj, _ := filepath.EvalSymlinks(testkit.Program(t, "other git clients", "jujutsu", "jj"))
	tm, a := heldUp(t)
	fork, git := tm.remote.Clone("--bare"), filepath.Join(filepath.Dir(jj), "git")
	push := func(passes bool, args ...string) string {
		t.Helper()
		output, code := a.run(git, append([]string{"push"}, args...)...)
		if passes != (code == 0) {
			t.Fatalf("git push %q: exit %d:\n%s", args, code, output)
		}
		return output
	}
	a.Git("remote", "add", "fork", fork.Dir)
	a.Git("remote", "set-url", "--push", "fork", fork.Dir)
	push(true, "fork", "main")
	for i, address := range []string{tm.remote.Dir, tm.remote.Dir + "/"} {
		a.Git("remote", "set-url", "--push", "origin", address)
		tm.wantText(push(false), "around the guard", "push again")
		tm.wantText(push(false), "HELD")
		push(true, "origin", fmt.Sprint("main:topic", i))
	}
	a.Git("remote", "set-url", "--push", "origin", tm.remote.Dir)
	a.Git("remote", "set-url", "--add", "--push", "origin", fork.Dir)
	tm.wantText(push(false), "several URLs")
	if tm.remote.Branch("main") == a.Branch("main") {
		t.Error("a push landed")
	}
}

func TestMarkInTheRemotesOwnSectionIsFollowedAndReplaced(t *testing.T) {
	tm, a := heldUp(t)
	a.Git("config", "--remove-section", "branch.leasefence/origin")
	a.Git("config", "remote.origin.leasefence", "origin")
	a.Git("remote", "rename", "origin", "upstream")
	for range 2 {
		tm.wantText(a.refused(), "HELD")
		tm.wantText(a.read(".git/config"), "!\tleasefence = ")
	}
}

func TestPushesStayFencedAtANewURL(t *testing.T) {
	for name, serve := range transports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			remote := testgit.NewRemote(t)
			tm := teamOn(t, remote, serve(remote))
			a, b := tm.holderIn(tm.person().Repo, "A"), tm.holder("B")
			a.Git("remote", "set-url", "origin", "git@old.invalid:app.git")
			a.ok("install", "git")
			a.Git("remote", "set-url", "origin", tm.access.URL)
			b.ok("acquire", "git:main")
			sha := a.work("by A")
			tm.wantText(a.refused(), "HELD", "!"+testgit.Password)
			a.Git("remote", "rename", "origin", "upstream")
			tm.wantText(a.refused(), "HELD")
			b.ok("release")
			tm.wantText(a.Git("push"), "!"+testgit.Password)
			tm.wantBranch("main", sha)
			a.ok("doctor")

			// A push to a URL uses that URL's login.
			a.Git("remote", "set-url", "upstream", strings.Replace(tm.access.URL, testgit.Password, "expired", 1))
			sha = a.work("again")
			a.Git("push", tm.access.URL, "main")
			tm.wantText(a.ok("timeline", "git:main"), sha[:12], "!arrived")
		})
	}
}

func TestPushesToOtherRepositoriesAreNotChecked(t *testing.T) {
	tm := newTeam(t)
	a, early, late := tm.holderIn(tm.person().Repo, "A"), tm.remote.Clone("--bare"), tm.remote.Clone("--bare")
	a.Git("remote", "add", "early", early.Dir)
	a.ok("install", "git")
	tm.wantText(a.ok("install", "git", "--json"), `"changed":false`)
	a.Git("remote", "add", "late", late.Dir)
	tm.holder("B").ok("acquire", "git:main")
	tm.wantText(a.Git("push", "early", "HEAD:topic")+a.Git("push", ".", "HEAD:topic"), "!leasefence://")
	relative, _ := filepath.Rel(a.Dir, late.Dir)
	for i, to := range []string{"late", late.Dir, relative, strings.TrimSpace(a.Git("remote", "get-url", "--push", "late"))} {
		sha := a.work(fmt.Sprint("change ", i))
		if a.Git("push", to, "main"); late.Branch("main") != sha {
			t.Errorf("%s did not get the push", to)
		}
	}
	tm.wantText(late.Git("for-each-ref"), "!refs/leasefence")
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(tm.remote.Dir, link); err != nil {
		t.Fatal(err)
	}
	relative, _ = filepath.Rel(a.Dir, tm.remote.Dir)
	for _, to := range []string{"file://" + tm.remote.Dir, relative, strings.TrimSuffix(relative, ".git"), link} {
		tm.wantText(a.refused(to, "main"), "HELD")
	}
	tm.wantText(a.refused("orign", "main"), `the remote "orign"`)

	sha := a.Commit(".leasefence.yaml", "<<<<<<< HEAD\n", "Break the project file")
	tm.wantText(a.refused("origin", "main"), "INVALID")
	if a.Git("push", "late", "main"); late.Branch("main") != sha {
		t.Error("a broken project file stopped a push to another repository")
	}
}

func TestCommandsFollowARenamedRemote(t *testing.T) {
	tm, a := heldUp(t)
	fork := testgit.At(t, tm.remote.Dir+"-fork")
	tm.remote.Git("clone", "--bare", ".", fork.Dir)
	a.Git("remote", "rename", "origin", "upstream")
	a.Git("remote", "add", "origin", fork.Dir)
	tm.wantText(a.refused("upstream", "main"), "HELD")
	tm.wantText(a.refused(tm.remote.Dir, "main"), "HELD")
	tm.wantText(tm.holderIn(a.Worktree("side"), "A").ok("acquire", "git:release"), "on upstream")
	a.ok("doctor")

	// The fork's URL starts with the remote's, and yet it has no fence.
	a.Git("push", "origin", "main")
	a.Git("push", fork.Dir, "main:release")
	if tm.wantText(fork.Git("for-each-ref"), "!refs/leasefence"); fork.Branch("release") != a.Branch("main") {
		t.Error("the fork did not get the push")
	}
}

func TestMovedProgramIsFoundOnPathAndFetchingNeedsNone(t *testing.T) {
	tm := newTeam(t)
	a, home := tm.holderIn(tm.person().Repo, "A"), t.TempDir()
	if output, code := a.run("sh", "-ec", `mkdir "$1/old"; cp "$0" "$1/old"; echo >"$1/old/c.yaml"; "$1/old/leasefence" install git --config "$1/old/c.yaml"; mv "$1/old" "$1/new"`,
		tm.program, home); code != 0 {
		t.Fatal(output)
	}
	sha := a.work("one")
	a.Git("fetch")
	tm.wantText(a.refused(), "not at its old path or on PATH")
	tm.wantText(a.exits(1, "doctor"), "git cannot start leasefence")
	editor := testgit.At(t, a.Dir)
	editor.Env = []string{"PATH=" + filepath.Join(home, "new") + ":" + os.Getenv("PATH")}
	editor.Git("push")
	tm.wantText(a.ok("timeline", "git:main"), sha[:12], "!arrived")
}

func TestEarlierInstallStaysFencedAndIsBroughtUpToDate(t *testing.T) {
	tm := newTeam(t)
	a, program := tm.holderIn(tm.person().Repo, "A"), filepath.Join(t.TempDir(), "leasefence")
	before := strings.ReplaceAll(a.read(".git/config"), "origin", "upstream")
	if output, code := a.run("sh", "-ec", `cp "$1" "$0"; "$0" install git; ln -sf "$2" "$0"`, program, testkit.ReleasedBinary(t), tm.program); code != 0 {
		t.Fatal(output)
	}
	a.Git("remote", "rename", "origin", "upstream")
	a.work("one")
	a.ok("run", "git:main", "--", tm.program, "push")
	a.ok("doctor")
	tm.holder("B").ok("acquire", "git:main")
	a.work("two")
	for range 2 {
		tm.wantText(a.refused(), "HELD")
		tm.wantText(a.read(".git/config"), "!leasefence::", "!pushurl")
	}
	if a.ok("uninstall", "git"); a.read(".git/config") != before {
		t.Errorf("the config is left as\n%s", a.read(".git/config"))
	}
}

func TestFenceAndHooksOfTheLastReleaseTakeThisOnesPushes(t *testing.T) {
	tm := newTeam(t)
	a, released := tm.holder("A"), testkit.ReleasedBinary(t)
	for _, args := range [][]string{{"install", "git-server", tm.remote.Dir}, {"run", "git:main", "--holder", "old", "--", "true"}} {
		if output, code := tm.holderIn(tm.person().Repo, "old").run(released, args...); code != 0 {
			t.Fatal(output)
		}
	}
	for _, subject := range []string{"one", "two"} {
		sha := a.work(subject)
		tm.wantText(a.Git("push"), "!Warning")
		tm.wantBranch("main", sha)
	}
}

// Git fails every command that has both kinds of include.
func TestInstallBesideAnIncludeThatSetsARemotesURL(t *testing.T) {
	tm := newTeam(t)
	a := tm.holderIn(tm.person().Repo, "A")
	a.Git("config", "--file", ".git/mine", "remote.mine.url", tm.remote.Dir)
	a.Git("config", "includeIf.onbranch:main.path", "mine")
	a.ok("install", "git")
	sha := a.work("one")
	a.Git("push")
	tm.wantText(a.ok("timeline", "git:main"), sha[:12], "!arrived")
}

func TestRemoteThatMirrorsOursStillPushesToBoth(t *testing.T) {
	tm := newTeam(t)
	a, mirror := tm.holder("A"), tm.remote.Clone("--bare")
	a.Git("remote", "add", "all", tm.remote.Dir)
	a.Git("remote", "set-url", "--add", "all", mirror.Dir)
	for _, subject := range []string{"one", "two"} {
		sha := a.work(subject)
		a.Git("push", "all", "main")
		if tm.wantBranch("main", sha); mirror.Branch("main") != sha {
			t.Error("the mirror did not get the push")
		}
		tm.wantText(a.ok("timeline", "git:main"), sha[:12], "!arrived")
		a.ok("install", "git")
	}
}

const libgit2Push = `import pygit2
remote = pygit2.Repository(".").remotes["origin"]
assert remote.push_url is None, remote.push_url
remote.fetch()
remote.push(["refs/heads/main:refs/heads/by-libgit2"])`

func TestLibgit2SeesAnOrdinaryRemote(t *testing.T) {
	python := testkit.Program(t, "other git clients", "pygit2", "pygit2-python")
	tm := newTeam(t)
	a := tm.holder("A")
	sha := a.work("one")
	if output, code := a.run(python, "-c", libgit2Push); code != 0 {
		t.Fatal(output)
	}
	tm.wantBranch("by-libgit2", sha)
	// Editors read this file themselves.
	tm.wantText(a.read(".git/config"), "!pushurl", "!leasefence://")
}

func TestJujutsuWorksAndIsFenced(t *testing.T) {
	program := testkit.Program(t, "other git clients", "jujutsu", "jj")
	tm := newTeam(t)
	a, b := tm.holder("A"), tm.holder("B").as("b@example.invalid")
	installed, _ := filepath.EvalSymlinks(program)
	a.Env = append(a.Env, "PATH="+filepath.Dir(installed)+":"+os.Getenv("PATH"), "HOME="+t.TempDir(), "JJ_USER=test", "JJ_EMAIL=test@example.invalid")
	jj := func(passes bool, script string) string {
		t.Helper()
		output, code := a.run("sh", "-ec", strings.ReplaceAll(script, "jj ", `"$0" `), program)
		if passes != (code == 0) {
			t.Fatalf("%s: exit %d:\n%s", script, code, output)
		}
		return output
	}
	jj(true, "jj git init --colocate; jj git fetch; jj bookmark track main@origin; echo 1 >code; jj commit -m One; jj bookmark set topic -r @-; jj git push -b topic")
	a.Git("remote", "set-url", "origin", "file://"+tm.remote.Dir)
	jj(true, "echo 2 >code; jj squash -m Two; jj git push -b topic")
	b.Git("fetch")
	b.Git("switch", "topic")
	fix := b.work("a fix")
	b.Git("push")
	tm.wantText(jj(false, "jj git fetch; jj bookmark set topic -B -r @-; jj git push -b topic"), "FENCED", fix[:12])
	tm.wantBranch("topic", fix)

	b.ok("acquire", "git:main")
	tm.wantText(jj(false, "jj bookmark set main -r @-; jj git push -b main"), "HELD")
	jj(true, "jj git remote rename origin upstream; jj git remote add origin "+tm.remote.Clone("--bare").Dir)
	tm.wantText(jj(false, "jj git fetch --remote upstream; jj git push --remote upstream -b main"), "HELD")
	b.ok("release")
	jj(true, "jj git push --remote upstream -b main")
	tm.wantText(a.ok("timeline", "git:main"), `pushed "main" to upstream`, "!arrived")
	jj(true, "jj git remote remove upstream")
}
