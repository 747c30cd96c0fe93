//go:build unix

package pushes

import (
	"regexp"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

// reviewed has A push a topic branch and B, with the same email, push a fix to it.
// The service is down, and no branch but main and release is listed.
func reviewed(t *testing.T) (tm *team, a, b member, fix string) {
	tm = newTeam(t)
	a, b = tm.holder("A"), tm.person()
	tm.service.Stop()
	a.Git("switch", "-c", "topic")
	a.Commit("code", "one\ntwo\nthree\n", "Begin")
	a.Git("push", "-u", "origin", "topic")
	b.Git("fetch")
	b.Git("switch", "topic")
	fix = b.Commit("code", "one\n2\nthree\n", "Fix the second line")
	b.Git("push")
	return tm, a, b, fix
}

func TestForcePushCannotLoseAReviewersFix(t *testing.T) {
	tm, a, _, fix := reviewed(t)
	a.Git("commit", "--amend", "--message", "Begin well")
	tm.wantText(a.refused("--force"), "FENCED", fix[:12], "Fix the second line", "-o take-over")
	tm.wantText(a.refused("origin", "+topic"), fix[:12])
	tm.wantText(a.refused("--force", "--atomic", "origin", "topic", "topic:other"), fix[:12])
	a.Git("fetch")
	a.Git("switch", "--detach", "origin/topic")
	a.Git("switch", "topic")
	advice := regexp.MustCompile(`git (cherry-pick [0-9a-f ]+)`).FindStringSubmatch(a.refused("--force-with-lease"))
	a.Git(strings.Fields(advice[1])...)
	a.Git("push", "--force-with-lease")
	tm.wantText(tm.remote.Git("show", "topic:code"), "one\n2\n")
	tm.wantText(tm.remote.Git("for-each-ref"), "!refs/leasefence")
}

func TestForcePushCannotLoseWhatAnotherAmendedIn(t *testing.T) {
	tm, a, _, _ := reviewed(t)
	b := tm.holder("B")
	b.Git("switch", "topic")
	b.Commit("code", "one\n2\n3\n", "Fix the third line")
	b.Git("push")
	a.Git("pull")
	amend := func(m member, file string) string {
		m.run("sh", "-ec", "echo "+file+" >"+file+"; git add "+file+"; git commit --amend --no-edit")
		return m.Branch("topic")
	}
	// B made the commit, and A only pulled it. Each in turn has an older version.
	for i, pair := range [][2]member{{a, b}, {b, a}} {
		quick, stale, file := pair[0], pair[1], strings.Repeat("x", i+1)
		amended := amend(quick, file)
		quick.Git("push", "--force")
		tm.wantText(stale.refused("--force"), "FENCED", amended[:12])
		amend(stale, "stale")
		tm.wantText(stale.refused("--force"), "FENCED", amended[:12])
		stale.Git("fetch")
		stale.Git("reset", "--hard", "origin/topic")
	}
	amend(a, "last")
	a.Git("push", "--force")

	// A new message alone is nothing to lose.
	b.Git("fetch")
	b.Git("reset", "--hard", "origin/topic")
	b.Git("commit", "--amend", "--message", "Fix it")
	b.Git("push", "--force")
	amend(a, "more")
	a.Git("push", "--force")
}

func TestRebasedVersionCannotReplaceWhatAnotherAmendedIn(t *testing.T) {
	const rebase, amend = "git pull --rebase origin main; ", "echo $0 >$0; git add $0; git commit --amend --no-edit; "
	for name, c := range map[string]struct {
		byB, byA string
		passes   bool
	}{
		"the stale one was rebased":   {byB: amend, byA: rebase},
		"the amended one was rebased": {byB: amend + rebase, byA: amend},
		"the stale one is dropped":    {byB: amend + rebase, byA: "git reset --hard HEAD~1; "},
		"but not if only rebased":     {byB: rebase, byA: "echo two >code; git add code; " + amend, passes: true},
		"but not once seen":           {byB: amend, byA: "git fetch; git reset --hard @{upstream}; " + rebase + amend, passes: true},
	} {
		for _, branch := range []string{"topic", "release"} {
			t.Run(name+" on "+branch, func(t *testing.T) {
				tm := newTeam(t)
				a, b := tm.holder("A"), tm.person()
				a.Git("switch", "-c", branch)
				a.Commit("code", "one\n", "Begin")
				a.Git("push", "-u", "origin", branch)
				b.work("on main")
				b.Git("push")
				if output, code := b.run("sh", "-ec", "git fetch; git switch "+branch+"; "+c.byB+"git push --force", "B"); code != 0 {
					t.Fatal(output)
				}
				output, code := a.run("sh", "-ec", c.byA+"git push --force", "A")
				if c.passes != (code == 0) {
					t.Fatalf("exit %d:\n%s", code, output)
				}
				if !c.passes {
					tm.wantText(output, "FENCED", b.Branch(branch)[:12])
				}
			})
		}
	}
}

func TestOwnCommitStaysYoursWhenAnotherRewordsIt(t *testing.T) {
	_, a, b, _ := reviewed(t)
	a.Git("pull")
	a.work("a mistake")
	a.Git("push")
	b.Git("pull")
	b.Git("commit", "--amend", "--message", "Make a mistake")
	b.Git("push", "--force")
	a.Git("reset", "--hard", "HEAD~1")
	a.Git("push", "--force")
}

func TestBranchOfAnotherWorkTreeDoesNotMakeItsCommitsYours(t *testing.T) {
	tm, a, _, fix := reviewed(t)
	beside := member{a.Worktree("beside"), tm}
	a.Git("pull")
	tm.wantText(beside.refused("--force", "origin", "HEAD:topic"), fix[:12])
}

func TestTakeOverOfABranchThatIsNotListedCanBeTakenBack(t *testing.T) {
	tm, a, _, fix := reviewed(t)
	restore := regexp.MustCompile(`git branch \S+ \S+`).FindString(a.Git("push", "--force", "-o", "take-over"))
	tm.wantBranch("topic", a.Branch("topic"))
	a.Git("gc", "--prune=now")
	if a.Git(strings.Fields(restore)[1:]...); a.Branch("restored-"+fix[:12]) != fix {
		t.Errorf("%q did not restore it", restore)
	}
	tm.wantText(tm.remote.Git("for-each-ref"), "!refs/leasefence")
}

func TestFixOfAnyShapeIsNotLost(t *testing.T) {
	tm, a, b, _ := reviewed(t)
	a.as("a@example.invalid").Git("pull")
	for _, script := range []string{
		"chmod +x code", "printf 'three\\n2\\none\\n' >code", "printf '\\tthree\\n2\\none\\n' >code", "echo '}' >>code", "printf '2\\n' >code",
		"printf '\\0\\1' >image", "touch empty", "git mv code 'é \"x\"'", "git rm image", "true",
	} {
		b.run("sh", "-c", script)
		b.Git("add", "--all")
		b.Git("commit", "--allow-empty", "--message", script)
		b.Git("push")
		tm.wantText(a.refused("--force"), b.Branch("topic")[:12])
		a.Git("pull")
	}
}

func TestHonestRewritingPasses(t *testing.T) {
	tm, a, b, _ := reviewed(t)
	a.as("a@example.invalid").Git("pull")
	b.Git("switch", "main")
	b.work("on main")
	b.Git("push")
	for _, script := range []string{
		"echo more >more; git add more; git commit -m More",
		"echo other >more; git commit -a --amend -m Other",
		"git pull --rebase origin main",
		"git reset --hard HEAD~1",
		"git reset --soft origin/main; git commit -m Squashed; echo 22 >code; git commit -am 'Then changed'",
	} {
		if output, code := a.run("sh", "-ec", script+"; git push --force"); code != 0 {
			t.Fatalf("%s:\n%s", script, output)
		}
	}
	second := tm.holder("A2").as("a@example.invalid")
	second.Git("switch", "topic")
	second.Git("reset", "--hard", "HEAD~1")
	second.Git("push", "--force")
}

// follow runs the command that a refusal gives for keeping commits.
func (m member) follow(refusal string) {
	m.team.Helper()
	_, advice, _ := strings.Cut(refusal, "Keep them with `git ")
	advice, _, _ = strings.Cut(advice, "`")
	m.Git(strings.Fields(advice)...)
}

func TestMirroredTrackingBranchKeepsNoCommit(t *testing.T) {
	tm, a, _, fix := reviewed(t)
	a.as("a@example.invalid").Git("pull")
	a.Git("reset", "--hard", "HEAD~1")
	tm.wantText(a.refused("--mirror"), "FENCED", fix[:12])
}

func TestSquashMayHoldAChangeToAnothersLines(t *testing.T) {
	tm, a, b, _ := reviewed(t)
	b.Commit("notes", "a draft\n", "Add notes")
	b.Git("push")
	a.as("a@example.invalid").Git("pull")
	later := a.Commit("notes", "the last word\n", "Improve the notes")
	a.Git("reset", "--hard", "HEAD~2")
	a.Git("reset", "--soft", "main")
	a.Git("commit", "--message", "All but the notes")
	tm.wantText(a.refused("--force"), "FENCED", "Add notes")
	a.Git("reset", "--hard", later)
	a.Git("reset", "--soft", "main")
	a.Git("commit", "--message", "All")
	a.Git("push", "--force")
}

func TestSquashDoesNotMakeAnothersWorkYours(t *testing.T) {
	const (
		drop  = "git reset --hard origin/main; git push --force"
		amend = "git commit --all --amend --no-edit; git push --force"
	)
	for name, c := range map[string]struct {
		script string
		passes bool
	}{
		"dropped":                    {script: drop},
		"dropped after an amend":     {script: "echo x >x; git add x; " + amend + "; " + drop},
		"dropped after a squash":     {script: "git reset --soft origin/main; git commit -m Again; git push --force; " + drop},
		"deleted with its branch":    {script: "git push origin :$BRANCH"},
		"amended out":                {script: "git rm notes; " + amend},
		"left out of a new commit":   {script: "git reset origin/main; git add code; git commit -m Mine; git push --force"},
		"but its lines may change":   {script: "echo the last word >notes; " + amend, passes: true},
		"but one's own part may go":  {script: "git reset origin/main; git add notes; git commit -m Theirs; git push --force", passes: true},
		"but a later commit may go":  {script: "echo more >>notes; git commit -am More; git push; git reset --hard HEAD~1; git push --force", passes: true},
		"but all may go once merged": {script: "git push origin $(git commit-tree -p origin/main -m Merged HEAD^{tree}):main; git reset --hard HEAD~1; git push --force", passes: true},
		"but all may be taken over":  {script: drop + " -o take-over; echo mine >notes; git add notes; git commit -m Mine; git push; " + drop, passes: true},
	} {
		for _, branch := range []string{"topic", "release"} {
			t.Run(name+" on "+branch, func(t *testing.T) {
				tm := newTeam(t)
				a, b := tm.holder("A").as("a@example.invalid"), tm.person()
				a.Git("switch", "-c", branch)
				a.Commit("code", "one\n", "Begin")
				a.Git("push", "-u", "origin", branch)
				b.Git("pull", "origin", branch)
				notes := b.Commit("notes", "a draft\n", "Add notes")
				b.Git("push", "origin", "HEAD:"+branch)
				const squash = "git pull; git reset --soft origin/main; git commit -m All; git push --force; "
				output, code := a.run("sh", "-ec", "BRANCH="+branch+"; "+squash+c.script)
				if c.passes != (code == 0) {
					t.Fatalf("exit %d:\n%s", code, output)
				}
				if !c.passes {
					tm.wantText(output, "FENCED", notes[:12]+` "Add notes"`)
					tm.wantText(tm.remote.Git("show", branch+":notes"), "a draft")
				}
			})
		}
	}
}

func TestAdviceKeepsAnEmptyCommit(t *testing.T) {
	_, a, b, _ := reviewed(t)
	b.Git("commit", "--allow-empty", "--message", "Run the checks again")
	b.Git("push")
	a.follow(a.refused("--force"))
	a.Git("push", "--force")
}

func TestForcePushCannotLoseWhatAnotherWroteInAMerge(t *testing.T) {
	for name, c := range map[string]struct {
		inMerge, byA string
		passes       bool
	}{
		"unseen":            {inMerge: "echo adapted >>code", byA: "git fetch"},
		"but not once seen": {inMerge: "echo adapted >>code", byA: "git pull", passes: true},
		"but not if kept":   {inMerge: "echo adapted >>code", byA: "git fetch; echo adapted >>code; git commit -am Adapt", passes: true},
		"but not if clean":  {inMerge: "true", byA: "git fetch", passes: true},
	} {
		t.Run(name, func(t *testing.T) {
			tm, a, b, _ := reviewed(t)
			a.Git("pull")
			b.Git("switch", "main")
			b.work("on main")
			b.Git("switch", "topic")
			b.Git("merge", "--no-commit", "main")
			b.run("sh", "-c", c.inMerge)
			b.Git("commit", "--all", "--message", "Merge main")
			b.Git("push", "origin", "main", "topic")
			if output, code := a.run("sh", "-ec", c.byA+"; git rebase origin/main"); code != 0 {
				t.Fatal(output)
			}
			if !c.passes {
				refusal := a.refused("--force")
				tm.wantText(refusal, "FENCED", b.Branch("topic")[:12])
				// The pull meets a conflict between the two copies of the branch, which git settles here.
				a.Git("config", "merge.default", "union")
				a.follow(refusal)
			}
			a.Git("push", "--force")
		})
	}
}

func TestBranchIsDeletedOnlyOnceItsWorkIsElsewhere(t *testing.T) {
	tm, _, b, fix := reviewed(t)
	job := tm.holder("cleaner")
	for _, copied := range []string{"copy", "squashed", "rebased", "merged"} {
		tm.remote.Git("branch", copied, "topic")
	}
	tm.wantText(job.refused("origin", ":topic", ":copy", ":squashed", ":rebased", ":merged"), "FENCED", fix[:12], "never merged")
	job.Git("push", "origin", ":copy", ":squashed", ":rebased", ":merged")
	tm.wantText(job.refused("--prune", "origin", "refs/heads/*:refs/heads/*"), fix[:12])

	// Each merge is one that the job has not fetched, and main goes on to change its lines.
	b.Git("switch", "main")
	start := b.work("on main")
	for _, merge := range []string{"git merge --squash topic; git commit -m Squashed", "git cherry-pick main..topic", "git merge --no-edit topic"} {
		b.Git("reset", "--hard", start)
		b.run("sh", "-ec", merge)
		b.Commit("code", "rewritten\n", "Go on")
		b.Git("push", "--force", "origin", "main", "topic")
		job.Git("push", "origin", ":topic")
		tm.wantBranch("topic", "")
	}
}

func TestOwnBranchMayBeDeletedAndAStackedOneMoved(t *testing.T) {
	tm, a, _, _ := reviewed(t)
	a.as("a@example.invalid").Git("pull")
	a.Git("switch", "-c", "stacked")
	a.work("stacked")
	a.Git("push", "-u", "origin", "stacked")
	a.Git("rebase", "--onto", "main", "topic")
	a.Git("push", "--force")
	a.Git("switch", "main")
	a.Git("branch", "-D", "stacked")
	a.Git("push", "origin", ":stacked")
	tm.wantBranch("stacked", "")
}

func TestSilentUndoIsCaughtByAnyWay(t *testing.T) {
	const stale, merge = "git revert --no-commit $FIX; echo x >x; git add x; git commit -m Tidy; ", "git merge --no-edit origin/fix; "
	for name, c := range map[string]struct {
		script string
		passes bool
	}{
		"in one push":                  {script: merge + stale},
		"by a merge that drops it":     {script: "git merge --no-edit --strategy=ours origin/fix; "},
		"after passing it on":          {script: merge + "git push; " + stale},
		"after a push in between":      {script: merge + "git push; echo y >y; git add y; git commit -m Y; git push; " + stale},
		"by an amend":                  {script: merge + "git commit --allow-empty -m Y; git push; git reset HEAD~1; " + stale},
		"from a side branch":           {script: merge + "git push; git switch -c side; " + stale + "git push origin side; git switch main; git merge --no-ff --no-edit side; "},
		"but not a revert":             {script: merge + "git revert --no-edit $FIX; ", passes: true},
		"but not its author's own":     {script: "git merge --no-edit origin/unfixed; ", passes: true},
		"but not the pusher's own":     {script: "echo 3 >limit; git commit -am Three; git push; echo 1 >limit; git commit -am One; ", passes: true},
		"but not a change to its line": {script: merge + "echo 3 >limit; git commit -am Three; ", passes: true},
	} {
		t.Run(name, func(t *testing.T) {
			tm := newTeam(t)
			a := tm.holder("A")
			a.Commit("limit", "1\n", "Set a limit")
			a.Git("push")
			b := tm.person()
			fix := b.Commit("limit", "2\n", "Raise the limit")
			b.Git("push", "origin", "HEAD:fix")
			b.Commit("limit", "1\n", "Think again")
			b.Git("push", "origin", "HEAD:unfixed")
			a.work("by A")
			if output, code := a.run("sh", "-ec", "git fetch; FIX="+fix+"; "+c.script); code != 0 {
				t.Fatal(output)
			}
			if c.passes {
				a.Git("push", "--force")
			} else {
				tm.wantText(a.refused("--force"), "FENCED", "undo", fix[:12])
			}
		})
	}
}

func TestNextHolderInAWorkTreeMayRewriteTheLastOnesCommit(t *testing.T) {
	tm := newTeam(t)
	first := tm.holder("first")
	next := tm.holderIn(testgit.At(t, first.Dir), "next")
	first.Commit("code", "one\n", "Begin")
	first.Git("push")
	next.run("sh", "-c", "echo two >code")
	next.Git("commit", "--all", "--amend", "--no-edit")
	next.Git("push", "--force")
	next.Git("reset", "--hard", "HEAD~1")
	next.Git("push", "--force")

	// One who pushes after this holder has begun is a rival.
	next.ok("acquire", "docs")
	theirs := first.Commit("code", "three\n", "Go on")
	first.Git("push")
	next.run("sh", "-c", "echo four >code")
	next.Git("commit", "--all", "--amend", "--no-edit")
	tm.wantText(next.refused("--force"), "FENCED", theirs[:12], `"first"`)
}
