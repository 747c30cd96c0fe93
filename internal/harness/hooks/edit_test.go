package hooks_test

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/harness/hooks"
)

// pastTTL is longer than any lease in these tests lasts.
const pastTTL = 10 * time.Minute

func TestFirstEditTakesTheLeaseAndKeepsOthersOut(t *testing.T) {
	eachHarness(t, func(t *testing.T, w *world, h *hooks.Harness) {
		a, b := w.session(h, "a"), w.session(h, "b")
		a.passes(a.edit(plan, "a\n"), `State of "docs"`)
		w.wantHolder("docs", a.holder())
		if again := a.edit(plan, "a again\n"); again != (outcome{}) {
			t.Errorf("a second edit gave %+v", again)
		}
		b.denies(b.edit("DOCS/new.md", "b\n"), "HELD", a.holder())
		b.denies(b.sh("cd docs && sed -i s/a/b/ plan.md"), "HELD")
		b.denies(b.sh("rm -r ."), "HELD")
		must(t, os.Symlink("docs", filepath.Join(b.dir, "link")))
		b.denies(b.edit("link/plan.md", "b\n"), "HELD")
		b.passes(b.edit("docs2/free.md", "b\n"))
		a.wantFile(plan, "a again\n")

		a.passes(a.edit(plan, "a, while b waits\n"))
		a.endTurn()
		b.denies(b.edit("docs/new.md", "b\n"), "FENCED", a.holder()+`" wrote "docs/plan.md" on branch "main"`, "| a, while b waits")
	})
}

func TestAnEditIsJudgedByTheProjectOfItsFile(t *testing.T) {
	inHarness(t, hooks.Claude, func(t *testing.T, w *world, h *hooks.Harness) {
		a, b := w.session(h, "a"), w.session(h, "b")
		a.passes(a.edit(plan, "a\n"))
		b.dir = t.TempDir()
		path, err := filepath.Rel(b.dir, filepath.Join(a.dir, plan))
		must(t, err)
		b.denies(b.edit(path, "b\n"), "HELD")
	})
}

func TestAnothersChangeCostsOneCall(t *testing.T) {
	inHarness(t, hooks.Claude, func(_ *testing.T, w *world, h *hooks.Harness) {
		editor, reader, b := w.session(h, "editor"), w.session(h, "reader"), w.session(h, "b")
		editor.passes(editor.edit(plan, "mine\n"))
		editor.endTurn()
		editor.passes(editor.edit(plan, "mine, after nobody came\n"))
		editor.endTurn()
		reader.passes(reader.read(plan))
		b.passes(b.read(plan))
		b.passes(b.edit("docs/b.md", "b\n"), editor.holder())
		b.endTurn()
		for _, s := range []*session{editor, reader} {
			s.denies(s.edit("docs/"+s.id, "x\n"), "FENCED", "you have not seen", `State of "docs"`, b.holder())
			s.passes(s.edit("docs/"+s.id, "x\n"))
			s.endTurn()
		}
	})
}

func TestAFileThatChangedMustBeReadAgain(t *testing.T) {
	inHarness(t, hooks.Codex, func(t *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		a.passes(a.read(plan), "first")
		a.write(plan, "formatted\nby a person\n")
		for range 2 {
			a.denies(a.edit(plan, "a\n"), "FENCED", "that you have not seen")
		}
		// What a shell command printed is only a guess.
		a.passes(a.sh("head -1 " + plan))
		a.denies(a.edit(plan, "a\n"), "FENCED", "that you have not seen")
		if written := a.sh("echo stale | leasefence write " + plan + " && cat " + plan); !strings.Contains(written.shown, "FENCED") {
			t.Errorf("a guess let a write through: %+v", written)
		}
		a.passes(a.sh("cat "+plan), "formatted")
		a.passes(a.edit(plan, "a\n"))
		if failed := a.sh("echo more >> " + plan + "; false"); failed.denied {
			t.Fatal(failed.shown)
		}
		a.passes(a.edit(plan, "after its own shell write\n"))

		a.write("format", "echo formatted again >> "+plan)
		a.passes(a.sh("sh format"))
		a.passes(a.edit(plan, "after its own formatter\n"))

		must(t, os.Remove(filepath.Join(a.dir, plan)))
		a.denies(a.edit(plan, "back\n"), "deleted")
		a.sh("leasefence read " + plan)
		a.passes(a.edit(plan, "back\n"))
	})
}

func TestAFencedHolderEditsNothingUntilItReadsTheState(t *testing.T) {
	inHarness(t, hooks.Gemini, func(_ *testing.T, w *world, h *hooks.Harness) {
		a, b := w.session(h, "a"), w.session(h, "b")
		a.passes(a.edit(plan, "a\n"))
		w.advance(pastTTL)
		b.passes(b.edit("docs/b.md", "b\n"))
		b.endTurn()
		a.denies(a.sh("make"), "FENCED", b.holder())
		a.passes(a.sh("true"))
		a.denies(a.edit(plan, "stale\n"), "FENCED", "leasefence state docs")
		a.denies(a.edit("db/migrations/1.sql", "stale\n"), "FENCED")
		a.denies(a.sh("LEASEFENCE_HOLDER=new leasefence acquire docs"), "FENCED", "another name")
		a.denies(a.sh("leasefence run docs --fresh -- true"), "FENCED")
		a.passes(a.edit("free.txt", "a\n"))
		a.passes(a.sh("leasefence state docs"), b.holder())
		a.passes(a.edit(plan, "replanned\n"))
	})
}

func TestOnlyToolCallsKeepALeaseAlive(t *testing.T) {
	inHarness(t, hooks.Claude, func(t *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		a.passes(a.sh("leasefence acquire docs --ttl 10m"))
		for range 3 {
			w.advance(6 * time.Minute)
			w.wantHolder("docs", a.holder())
			a.passes(a.sh("true"))
		}
		w.advance(6 * time.Minute)
		a.startTurn()
		a.compact("Nothing yet.")
		w.advance(4 * time.Minute)
		w.wantHolder("docs", "")
		if resumed := a.edit(plan, "nobody came\n"); resumed != (outcome{}) {
			t.Errorf("a lapse with no rival gave %+v", resumed)
		}
	})
}

func TestALeaseLastsUntilTheTurnEnds(t *testing.T) {
	inHarness(t, hooks.Codex, func(t *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		a.passes(a.sh("leasefence acquire db/migrations"))
		a.passes(a.edit(plan, "a\n"))
		for range 2 {
			a.passes(a.sh("true"))
		}
		w.wantHolder("docs", a.holder())
		w.wantHolder("db/migrations", a.holder())

		a.endTurn()
		w.wantHolder("db/migrations", "")
		w.wantText(a.startTurn(), `released your lease on "db/migrations"`)
		if again := a.startTurn(); again != "" {
			t.Errorf("told twice: %s", again)
		}
	})
}

func TestEveryWayThatATurnEndsReleases(t *testing.T) {
	eachHarness(t, func(_ *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		for _, event := range map[*hooks.Harness][]string{
			hooks.Claude: {"StopFailure", "Interrupt", "SessionEnd"}, hooks.Codex: {"Interrupt", "SessionEnd"}, hooks.Gemini: {"SessionEnd"},
		}[h] {
			a.passes(a.edit(plan, event))
			a.send("SubagentStop", nil)
			a.send("Notification", object{"notification_type": "idle_prompt"})
			w.wantHolder("docs", a.holder())
			a.send(event, nil)
			w.wantHolder("docs", "")
		}
	})
}

func TestLeasesAreParkedWhileAPersonDecides(t *testing.T) {
	eachHarness(t, func(t *testing.T, w *world, h *hooks.Harness) {
		a, b := w.session(h, "a"), w.session(h, "b")
		a.passes(a.edit(plan, "a\n"))
		quiet := a.edit(plan, "approved\n", func() {
			w.wantHolder("docs", "")
			w.advance(pastTTL)
		})
		if quiet != (outcome{}) {
			t.Errorf("nobody came, yet: %+v", quiet)
		}
		w.wantHolder("docs", a.holder())

		late := a.edit(plan, "approved late\n", func() { b.passes(b.edit("docs/b.md", "b\n")) })
		a.passes(late, "FENCED", b.holder(), "changed docs/plan.md without a lease")
		a.denies(a.edit(plan, "more\n"), "FENCED")
		w.wantHolder("docs", b.holder())
	})
}

func TestAnIdleUnprotectedCallMakesNoRequest(t *testing.T) {
	eachHarness(t, func(t *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		idle := func() {
			a.send("SessionStart", object{"source": "startup"})
			before := w.requests.Load()
			a.startTurn()
			a.passes(a.edit("src/main.go", "package main\n", func() {}))
			a.passes(a.read("src/main.go"))
			a.passes(a.sh("git status && ls src > listing"))
			a.compact("Nothing yet.")
			a.endTurn()
			if made := w.requests.Load() - before; made != 0 {
				t.Errorf("made %d requests", made)
			}
		}
		idle()
		a.passes(a.edit(plan, "a\n"))
		a.endTurn()
		if w.requests.Load() == 0 {
			t.Fatal("requests are not being counted")
		}
		idle()
	})
}

func TestAnApprovedRunKeepsItsLeaseAlive(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.session(hooks.Claude, "a")
	a.passes(a.sh("leasefence acquire docs --ttl 20s"))
	const command = "leasefence run -- sh -c 'echo started; cat'"
	call := a.tool("Bash", object{"command": command}, func(object) (string, int) {
		run := a.command(a.shellVars(), "sh", "-c", command)
		stdin, err := run.StdinPipe()
		must(t, err)
		stdout, err := run.StdoutPipe()
		must(t, err)
		must(t, run.Start())
		_, err = bufio.NewReader(stdout).ReadString('\n')
		must(t, err)

		a.endTurn()
		// No hook fires now, so only run's heartbeat can bring the lease back.
		w.advance(pastTTL)
		for tries := 0; w.holders("docs") == "" && tries < 1200; tries++ {
			time.Sleep(100 * time.Millisecond)
		}
		w.wantHolder("docs", a.holder())
		must(t, stdin.Close())
		must(t, run.Wait())
		return "", 0
	}, func() { w.wantHolder("docs", "") })
	a.passes(call)
	w.advance(20 * time.Second)
	w.wantHolder("docs", "")
}

func TestAnEditNeedsOnlyItsFolderAndApplyingNeedsTheDatabase(t *testing.T) {
	inHarness(t, hooks.Claude, func(t *testing.T, w *world, h *hooks.Harness) {
		w.env = append(w.env, "DATABASE_URL=sqlite:"+t.TempDir()+"/app.db")
		w.shared.Commit(".leasefence.yaml", "resources:\n  - {name: shop, database: {url_env: DATABASE_URL}}\n  - {name: users, database: {url_env: DATABASE_URL}}\n", "Add apps")
		a, b := w.session(h, "a"), w.session(h, "b")
		a.passes(a.edit("shop/1_a.sql", "SELECT 1;\n"))
		b.passes(b.edit("users/1_b.sql", "SELECT 1;\n"))
		a.passes(a.sh("leasefence run shop -- leasefence migrate apply --resource shop"))
		a.passes(a.sh("leasefence acquire shop"))
		w.wantText(b.sh("leasefence run --database -- true").shown, "HELD", a.holder())
		a.endTurn()
		b.passes(b.sh("leasefence run --database -- true"))
	})
}
