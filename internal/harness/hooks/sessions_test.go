package hooks_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/testkit"
)

var wrecking = []string{
	"git switch other", "git checkout -b new", "git reset --hard", "git stash", "cd src && git checkout .", "git restore src/b.txt",
	"git checkout other -- 'src/*'", "git diff | git apply -R", "git revert HEAD", "git pull --rebase --autostash", "rm -rf src",
	"rm -f a.txt src/*.txt", "git show HEAD:src/b.txt > src/b.txt",
	"find src -delete", "find . -name 'b.*' -mtime -2 -delete", `find -type d -name src -exec rm -r {} \;`,
	"find . -name '*.txt' -print0 | xargs -0 rm", "rm $(find src -type f)", `find . -name "$(basename x)" -delete`,
	"jj abandon", "jj restore", "jj restore src", "jj -R src new other", "jj edit other", "jj undo", "jj op restore 0",
}

// newSharedTree has two files that nothing protects, and a second branch.
func newSharedTree(t *testing.T) (w *world, a, b *session) {
	t.Parallel()
	return newSharedTreeAlone(t)
}

// newSharedTreeAlone is for a test with a child that lives long. This process plays the
// harness, so the sessions of a parallel test would take it for a task of theirs.
func newSharedTreeAlone(t *testing.T) (w *world, a, b *session) {
	w = newWorld(t)
	w.shared.Commit("a.txt", "first\n", "Add a")
	w.shared.Commit("src/b.txt", "first\n", "Add b")
	w.shared.Git("push", "-q", "origin", "main")
	w.shared.Git("branch", "other")
	return w, w.session(hooks.Claude, "a"), w.session(hooks.Gemini, "b")
}

func TestUncommittedWorkIsSafeFromOtherSessionsOnly(t *testing.T) {
	w, a, b := newSharedTree(t)
	a.passes(a.edit("a.txt", "a\n"))
	b.settle()
	a.wantDenied(false, wrecking...)
	a.endTurn()

	b.passes(b.edit("src/b.txt", "b\n"))
	b.endTurn()
	w.down.Store(true)
	a.wantDenied(true, wrecking...)
	w.down.Store(false)
	a.wantDenied(false, "git stash push a.txt", "git checkout -- a.txt", "git diff a.txt | git apply -R", "git checkout main", "git clean -fd",
		"git reset", "git stash list", "git pull", "git commit -m x a.txt", "git restore --staged .", "rm -rf docs2",
		"rm a.txt", "git show HEAD:src/b.txt > old.txt", "git show HEAD:a.txt > a.txt", "echo more >> src/b.txt; git show HEAD:src/b.txt")
	a.wantDenied(false, "find . -name '*.pyc' -delete", "find . -name a.txt -exec rm {} +", "find . -type d -empty -delete",
		"find . -name src -prune -o -name '*.txt' -print | xargs rm", "find src -exec grep x {} +",
		"jj", "jj status", "jj new -m next", "jj commit -m done", "jj restore a.txt", "jj op log", "jj new other --no-edit")
	a.passes(a.edit("src/b.txt", "b and a\n"))
	denial := a.judged("git stash")
	w.wantText(denial, "HELD", b.holder(), `"src/b.txt"`)
	a.passes(a.sh(regexp.MustCompile("git worktree add [^`]*").FindString(denial)+" && git worktree list"), "-agent-")

	b.send("SessionEnd", nil)
	a.wantDenied(false, wrecking...)
	b.send("SessionStart", object{"source": "resume"})
	a.wantDenied(true, "git stash")
}

func TestWorkThatIsCommittedOrUndoneBlocksNobody(t *testing.T) {
	w, a, b := newSharedTree(t)
	for _, settle := range []string{"git checkout src/b.txt", "git commit -qam 'By B'"} {
		b.passes(b.edit("src/b.txt", "b\n"))
		b.passes(b.sh(settle))
		a.passes(a.edit("src/b.txt", "a\n"))
		a.passes(a.sh("git reset --hard"))
	}
	a.wantDenied(true, "git reset --hard origin/main", "git reset --soft HEAD~1")
	w.shared.Git("push", "-q", "origin", "main")
	a.wantDenied(false, "git reset --hard HEAD~1", "git switch other")
}

func TestAFileThatOneUndidIsTheNextWritersAlone(t *testing.T) {
	_, a, b := newSharedTree(t)
	for _, name := range []string{"src/b.txt", "new.txt", "gone.txt", "a.txt"} {
		b.passes(b.edit(name, "b\n"))
	}
	b.passes(b.sh("git checkout src/b.txt && git clean -f new.txt && rm gone.txt"))
	for _, name := range []string{"src/b.txt", "new.txt", "gone.txt"} {
		a.passes(a.edit(name, "a\n"))
	}
	// A stash leaves the index with no time for the file.
	a.passes(a.sh("git stash push src/b.txt && git stash pop"))
	a.wantDenied(false, "git checkout src/b.txt", "git clean -f", "rm gone.txt")
	a.wantDenied(true, "git checkout a.txt")
	b.passes(b.edit("new.txt", "b again\n"))
	a.wantDenied(true, "rm new.txt")
}

func TestWhatAScriptMadeBelongsToTheSessionThatRanIt(t *testing.T) {
	_, a, b := newSharedTree(t)
	a.write(".git/generate", "sleep 0.05; echo made > $1\n")
	b.settle()
	b.passes(b.sh("sh .git/generate by-b"))
	a.passes(a.sh("sh .git/generate by-a"))
	a.wantDenied(true, "git clean -f", "git stash -u", "git switch other")
	a.wantDenied(false, "git clean -f by-a", "git stash", "git reset --hard")
}

func TestEachSessionPopsItsOwnStash(t *testing.T) {
	w, a, b := newSharedTree(t)
	b.dir = w.shared.Worktree("aside").Dir
	b.passes(b.edit("src/b.txt", "b\n"))
	must(t, os.Symlink(b.dir, a.dir+"/link"))
	a.wantDenied(true, "rm -r link/src")
	a.passes(a.sh("rm -r link"))
	b.passes(b.sh("git stash"))
	a.wantDenied(true, "git stash pop", "git stash apply", "git stash drop 0", "git stash clear", "git stash && git pull && git stash pop")
	a.passes(a.edit("a.txt", "a\n"))
	a.passes(a.sh("git stash && git stash pop"))
	a.passes(a.sh("git stash"))
	b.denies(b.sh("git stash pop"), a.holder(), "`git stash pop stash@{1}`")
	b.passes(b.sh("git stash pop stash@{1}"))
	a.passes(a.sh("git stash pop"))
	a.wantFile("a.txt", "a\n")
	b.wantFile("src/b.txt", "b\n")
}

func TestATreeIsNotRemovedUnderASessionThatLives(t *testing.T) {
	w, a, b := newSharedTreeAlone(t)
	b.dir = w.shared.Worktree("aside").Dir
	removals := []string{"git worktree remove --force " + b.dir, "git worktree remove " + filepath.Base(b.dir), "rm -rf " + b.dir, "mv " + b.dir + " x",
		"git worktree list | cut -d ' ' -f 1 | xargs -n 1 git worktree remove --force"}
	// A program that is no shell stands for the harness, and is killed without a word.
	b.write("event", string(b.payload("SessionStart", object{"source": "startup"})))
	harness := testkit.Start(t, b.command(nil, "perl", "-e", `system("leasefence hook gemini < event; touch started"); sleep 600`))
	testkit.Eventually(t, "the session to start", func() bool { _, err := os.Stat(b.dir + "/started"); return err == nil })
	a.wantDenied(true, removals...)
	a.wantDenied(false, "git reset --hard", "git worktree remove --force "+w.shared.Worktree("unused").Dir)
	a.wantDenied(false, "d=$(mktemp -d); git worktree add $d; git worktree remove --force $d")
	harness.Kill()
	a.wantDenied(false, removals...)

	a.send("SessionEnd", nil)
	if left, _ := os.ReadDir(filepath.Join(w.state, "work")); len(left) > 0 {
		t.Errorf("the sessions left %v", left)
	}
}

func TestAFileThatAnotherIsWritingIsNotPushed(t *testing.T) {
	w, a, b := newSharedTree(t)
	a.passes(a.sh("leasefence install git"))
	b.passes(b.edit("db/migrations/1.sql", "half\n"))
	a.passes(a.edit("a.txt", "a\n"))
	a.denies(a.sh("git add -A && git commit -qm All && git push"), "HELD", b.holder(), "db/migrations/1.sql")
	a.passes(a.sh("git add a.txt && git commit -qm Mine && git push"))
	a.passes(a.sh("git add -A && git commit -qm All"))
	a.wantDenied(true, "git push", "git push origin HEAD:elsewhere", "leasefence push")
	a.wantDenied(false, "git push origin other")
	w.advance(pastTTL)
	a.wantDenied(false, "git push")
}

func TestAHungServiceIsWaitedForOnce(t *testing.T) {
	w, a, _ := newSharedTree(t)
	a.passes(a.edit(plan, "a\n"))
	w.advance(30 * time.Second)
	w.hung.Store(true)
	a.passes(a.read("a.txt"))
	// With its whole patience, a hook tries twice.
	before := w.requests.Load()
	a.passes(a.read("a.txt"))
	a.deniesAsOutage(a.edit(plan, "x\n"), "Cause: ")
	if made := w.requests.Load() - before; made > 3 {
		t.Errorf("three hooks made %d requests", made)
	}
	w.hung.Store(false)
	a.passes(a.edit(plan, "x\n"))
}

func TestACallThatSharesNothingRenewsOnlyWhenThatIsDue(t *testing.T) {
	w, a, _ := newSharedTree(t)
	a.passes(a.sh("leasefence acquire task:1 --ttl 30m"))
	for _, want := range []int64{0, 1, 0} {
		w.advance(6 * time.Minute)
		before := w.requests.Load()
		a.passes(a.sh("ls"))
		a.passes(a.edit("a.txt", "a\n"))
		if made := w.requests.Load() - before; made != want {
			t.Errorf("made %d requests, want %d", made, want)
		}
	}
}

func TestABackgroundTaskDoesNotKeepAWaiterOut(t *testing.T) {
	w, a, b := newSharedTreeAlone(t)
	// The harness has no other child, so that the server is all that the session runs.
	for name, event := range map[string]string{"before": "PreToolUse", "after": "PostToolUse"} {
		a.write(name, string(a.payload(event, object{"tool_name": "Bash", "tool_input": object{"command": "leasefence acquire task:1; serve &"}})))
	}
	testkit.Start(t, a.command(a.shellVars(), "perl", "-e", `system("leasefence hook claude < before; leasefence acquire task:1 --ttl 1s");
		exec("sleep", "600") unless fork; sleep 1; system("leasefence hook claude < after"); sleep 600`))
	until := w.service.Now().Add(7 * time.Second)
	testkit.Eventually(t, "more than five TTLs of renewals, while nobody waits", func() bool {
		return w.service.Now().After(until) && w.holders("task:1") == a.holder()
	})
	if out, err := b.command(nil, b.program, "acquire", "task:1", "--wait", "2m").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestTheWorkOfAHolderWithNoSessionIsSafeUnderItsLease(t *testing.T) {
	w, a, b := newSharedTree(t)
	script := func(dir string, args ...string) {
		t.Helper()
		b.dir = dir
		if _, stderr, code := b.run(b.command(nil, b.program, append(args, "--holder", "script")...), nil); code != 0 {
			t.Fatal(stderr)
		}
	}
	a.write(plan, "changed\n")
	script(a.dir, "acquire", "docs")
	a.wantDenied(true, "git reset --hard", "git stash")
	a.wantDenied(false, "git stash push a.txt", "git clean -fd")
	script(a.dir, "release")
	script(w.shared.Worktree("aside").Dir, "acquire", "docs")
	a.wantDenied(false, "git reset --hard")
}

func TestJujutsuDoesNotDiscardAnothersWork(t *testing.T) {
	jj := testkit.Program(t, "Jujutsu", "jujutsu", "jj")
	_, a, b := newSharedTree(t)
	a.passes(a.sh(jj + " git init --colocate"))
	b.passes(b.edit("new.txt", "b\n"))
	a.passes(a.edit("a.txt", "a\n"))
	// This takes both into the working-copy commit.
	a.passes(a.sh(jj+" status"), "new.txt")
	a.denies(a.sh(jj+" abandon"), "HELD", b.holder(), "new.txt")
	a.passes(a.sh(jj + " restore a.txt"))
	a.wantFile("a.txt", "first\n")
	a.wantFile("new.txt", "b\n")
}

func TestWhatFindWouldChangeNeedsItsLease(t *testing.T) {
	_, a, b := newSharedTree(t)
	b.passes(b.sh("leasefence acquire docs"))
	a.wantDenied(true, "find . -name '*.md' -delete", "find . -type f -name 'plan*' | xargs sed -i s/a/b/")
	a.passes(a.sh("find . docs -name a.txt -delete"))
	b.passes(b.sh("find . -name '*.md' -exec sed -i s/first/second/ {} +"))
	b.passes(b.edit(plan, "third\n"))
}
