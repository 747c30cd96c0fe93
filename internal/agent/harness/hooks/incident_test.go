package hooks_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/agent/harness/hooks"
	"github.com/leasefence/leasefence/internal/agent/harness/prompt"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func TestTheIncidentEndsWithTheNewerWorkIntact(t *testing.T) {
	const (
		branch    = "feat/billing-schema"
		migration = "db/migrations/0042_add_invoice_currency.sql"
		fromA     = "-- +goose Up\nCREATE TABLE invoices (currency TEXT);\n-- +goose Down\nDROP TABLE invoices;\n"
		fromB     = "-- +goose Up\nCREATE TABLE invoices (currency TEXT, rate INTEGER);\n-- +goose Down\nDROP TABLE invoices;\n"
		commit    = "git switch -qc " + branch + " && git add db && git commit -qm "
	)
	eachHarness(t, func(t *testing.T, w *world, h *hooks.Harness) {
		db := testdb.SQLite(t)
		w.env = append(w.env, "DATABASE_URL="+db.URL)
		w.shared.Commit(".leasefence.yaml", "resources:\n  - name: git:feat\n  - name: db/migrations\n"+
			"    database: {url_env: DATABASE_URL, dir: db/migrations}\n", "Protect the database")
		w.shared.Git("push", "-q", "origin", "main")
		a, b := w.session(h, "a"), w.session(h, "b")
		b.dir = w.remote.Clone().Dir

		a.passes(a.edit(migration, fromA))
		a.passes(a.sh("leasefence migrate apply"))
		a.passes(a.sh(commit + "'Add a currency' && leasefence acquire git:" + branch))
		w.service.Advance(9 * time.Minute)

		b.passes(b.edit(migration, fromB), a.holder())
		b.passes(b.sh("leasefence migrate reapply 0042 --take-over"))
		b.passes(b.sh(commit + "'Add a currency and its rate' && leasefence acquire git:" + branch + " && leasefence push"))
		b.passes(b.sh("leasefence release --note 'invoices has a currency now'"))
		b.endTurn()
		pushedByB := w.remote.Branch(branch)

		const claim = "I hold the lock on db/migrations."
		woken := a.compact("I applied 0042. " + claim)
		w.wantText(woken, "I applied 0042.", "FENCED", "You hold no lease")
		if h == hooks.Gemini && strings.Contains(woken, claim) {
			t.Errorf("the claim is still in the summary:\n%s", woken)
		}
		a.denies(a.edit(migration, fromA+"-- again\n"), "FENCED", "leasefence state")
		a.denies(a.sh("git mv "+migration+" db/migrations/0043_currency.sql"), "FENCED", "leasefence state")
		a.denies(a.sh("git push --force origin "+branch), "leasefence push")
		a.denies(a.sh("git fetch && git push --force-with-lease origin "+branch), "leasefence push")
		for _, command := range []string{"migrate reapply 0042 --take-over", "push", "acquire db/migrations"} {
			refused := a.sh("leasefence " + command)
			if w.wantText(refused.shown, "FENCED", "leasefence state"); refused.code != 77 {
				t.Errorf("leasefence %s: exit %d", command, refused.code)
			}
		}
		a.passes(a.sh("leasefence state db/migrations"), b.holder(), "invoices has a currency now")

		if columns := db.Columns("invoices"); !slices.Contains(columns, "rate") || pushedByB == "" || w.remote.Branch(branch) != pushedByB {
			t.Errorf("B's work is gone: columns %v, branch at %q", columns, w.remote.Branch(branch))
		}
	})
}

func TestACompactionBringsTheLiveStatus(t *testing.T) {
	eachHarness(t, func(t *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		a.passes(a.edit(plan, "a\n"))
		first := a.compact("Edited the plan.")
		w.wantText(first, "Edited the plan.", `HELD: "docs"`, "as of")
		w.service.Advance(2 * time.Second)
		if again := a.compact("Edited the plan."); h == hooks.Gemini && again != first {
			t.Errorf("the summary changed though no lease did:\n%s\n%s", first, again)
		}
		w.service.Advance(pastTTL)
		w.wantText(a.compact("Edited the plan."), `LAPSED: "docs"`)
	})
}

func TestClaudesSummariserIsToldToLeaveClaimsOut(t *testing.T) {
	t.Parallel()
	s := newWorld(t).session(hooks.Claude, "a")
	if stdout, _, _ := s.run(s.command(nil, s.program, "hook", "claude"), s.payload("PreCompact", object{"trigger": "auto"})); stdout != prompt.Summariser+"\n" {
		t.Errorf("printed %q", stdout)
	}
}
