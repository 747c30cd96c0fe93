//go:build unix

package pushes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

// doors are the two ways to push the branch release.
var doors = map[string]func(m member) (output string, code int){
	"git push": func(m member) (string, int) { return m.run("git", "push", "origin", "release") },
	"leasefence push": func(m member) (string, int) {
		return m.run(m.team.program, "run", "git:release", "--", m.team.program, "push")
	},
}

func eachDoor(t *testing.T, test func(tm *team, a member, push func() (string, int))) {
	t.Parallel()
	for name, door := range doors {
		t.Run(name, func(t *testing.T) {
			tm := newTeam(t)
			a := tm.holder("A")
			a.Git("switch", "-c", "release")
			test(tm, a, func() (string, int) { return door(a) })
		})
	}
}

func TestPrePushHookRunsOnceWithTheRealRefs(t *testing.T) {
	eachDoor(t, func(tm *team, a member, push func() (string, int)) {
		a.Hook("pre-push", `echo "checked $1 $(git ls-remote "$2" refs/heads/main | wc -l | tr -d ' ') $(cat)"`)
		old := strings.Repeat("0", 40)
		for _, subject := range []string{"one", "two"} {
			sha := a.work(subject)
			output, code := push()
			if strings.Count(output, "checked") != 1 || code != 0 {
				tm.Fatalf("exit %d:\n%s", code, output)
			}
			tm.wantText(output, fmt.Sprintf("checked origin 1 refs/heads/release %s refs/heads/release %s\n", sha, old))
			old = sha
		}
	})
}

const preCommitConfig = `repos:
  - repo: local
    hooks:
      - {id: marks, name: No marks, language: pygrep, entry: 'FIX[M]E', stages: [push]}
`

func TestPreCommitStopsTheFirstPushOfABranch(t *testing.T) {
	preCommit := testkit.Program(t, "pre-push hooks", "pre-commit", "pre-commit")
	eachDoor(t, func(tm *team, a member, push func() (string, int)) {
		a.Env = append(a.Env, "PRE_COMMIT_HOME="+tm.TempDir())
		a.Commit(".pre-commit-config.yaml", preCommitConfig, "Check before a push")
		if output, code := a.run(preCommit, "install", "--hook-type", "pre-push"); code != 0 {
			tm.Fatal(output)
		}
		a.Commit("notes", "FIXME\n", "Leave a mark")
		output, code := push()
		if tm.wantText(output, "No marks", "notes:1:FIXME"); code != 1 {
			tm.Errorf("exit %d", code)
		}
		tm.wantBranch("release", "")
		sha := a.Commit("notes", "done\n", "Mend it")
		output, _ = push()
		tm.wantText(output, "Passed")
		tm.wantBranch("release", sha)
	})
}

func TestOnAForge(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "pre-push hooks", "git-lfs", "git-lfs")
	forge := testgit.StartForge(t)
	tm := teamOn(t, forge.Repo, forge.Access)
	a, person := tm.holder("A"), tm.person()

	// Git LFS uploads through both doors.
	a.Git("switch", "-c", "release")
	a.Git("lfs", "install", "--local")
	a.Git("config", "lfs.locksverify", "false")
	a.Git("lfs", "track", "*.bin")
	for name, door := range doors {
		a.Commit(name+".bin", "large, by "+name, "Add a large file")
		if output, code := door(a); code != 0 {
			t.Fatalf("%s: %s", name, output)
		}
		_, content := forge.Try("GET", "/repos/agent/app/media/"+strings.ReplaceAll(name, " ", "%20")+".bin?ref=release", "")
		tm.wantText(content, "large, by "+name)
	}

	// A pull request is merged under a lease, with the receive hooks on.
	a.Git("switch", "main")
	a.ok("install", "git-server", forge.Dir, "--branch", "main")
	a.ok("acquire", "git:main")
	person.work("a feature")
	tm.wantText(person.refused(), "only under a lease")
	person.Git("push", "origin", "HEAD:feature")
	forge.Call("POST", "/repos/agent/app/pulls", `{"head": "feature", "base": "main", "title": "A feature"}`)
	forge.Call("POST", "/repos/agent/app/pulls/1/merge", `{"Do": "merge"}`)
	a.work("by A")
	tm.wantText(a.refused(), "(fetch first)", "!FENCED")
	a.Git("pull", "--rebase")
	a.Git("push")
	tm.wantBranch("main", a.Branch("main"))
	a.ok("release")
	tm.wantText(tm.holder("B").ok("acquire", "git:main"), "!BYPASS")
	tm.wantText(a.ok("timeline", "git:main"), `2 commits arrived on "main"`, "!BYPASS")
}
