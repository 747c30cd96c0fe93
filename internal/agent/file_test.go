package agent_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/files"
)

func TestFileRefusesAStaleHolderWhoseClaimPassed(t *testing.T) {
	const plan = "docs/plan.md"
	for name, c := range map[string]struct {
		// leased is what A holds; with none, its write takes a lease of its own.
		leased []string
		b      func(w *fileWorld, b *fileHolder)
		want   string
	}{
		"before B has written":    {[]string{plan}, func(_ *fileWorld, b *fileHolder) { b.acquire(plan) }, "first"},
		"after B has written":     {[]string{plan}, func(_ *fileWorld, b *fileHolder) { b.acquire(plan); b.rewrite(plan, "B's") }, "B's"},
		"B leased the folder":     {[]string{plan}, func(_ *fileWorld, b *fileHolder) { b.acquire("docs") }, "first"},
		"A leased the folder":     {[]string{"docs"}, func(_ *fileWorld, b *fileHolder) { b.acquire(plan) }, "first"},
		"B wrote without a lease": {[]string{plan}, func(_ *fileWorld, b *fileHolder) { b.rewrite(plan, "first") }, "first"},
		"A wrote without a lease": {nil, func(_ *fileWorld, b *fileHolder) { b.acquire(plan) }, "first"},
		"B leased a link to it": {[]string{plan}, func(w *fileWorld, b *fileHolder) {
			w.ok(os.Symlink(plan, filepath.Join(w.root, "link")))
			b.acquire("link")
		}, "first"},
		"the file went away and came back": {[]string{plan}, func(w *fileWorld, b *fileHolder) {
			b.acquire("docs")
			w.ok(os.Remove(filepath.Join(w.root, plan)))
			b.rewrite(plan, "first")
			b.release()
		}, "first"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFileWorld(t)
			w.put(plan, "first")
			a, b := w.holder("A"), w.holder("B")
			if c.leased != nil {
				a.acquire(c.leased...)
			}
			a.read(plan)
			claimed := false
			a.after = func(path string, status int) {
				if path == "/v1/claim" || (c.leased == nil && path == "/v1/acquire") {
					claimed = status == http.StatusOK
					w.lapse()
					c.b(w, b)
				}
			}
			if e := w.fenced(a.write(plan, "stale"), api.ReasonSuperseded); !claimed || e.CurrentHolder != "B" {
				t.Errorf("claimed %t, refusal %+v", claimed, e.Refusal)
			}
			w.has(plan, c.want)
			w.fenced(a.write(plan, "stale"), api.ReasonUnread)
			b.rewrite(plan, "B goes on")

			page, err := w.server.Client().Events(t.Context(), api.EventsQuery{Holder: "A", Types: []api.EventType{api.EventFenced, api.EventWrite}})
			if err != nil || len(page.Events) == 0 || slices.ContainsFunc(page.Events, func(e api.Event) bool { return e.Type == api.EventWrite }) {
				t.Errorf("A's timeline: %+v, %v", page.Events, err)
			}
		})
	}
}

func TestFileChangedByAFormatterNeedsOneRead(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	token := a.acquire("src").Token
	a.rewrite("src/a.go", "mine")
	w.put("src/a.go", "formatted")
	w.fenced(files.Check(a.Agent, "src/a.go"), api.ReasonChanged)
	w.fenced(a.write("src/a.go", "blind"), api.ReasonChanged)

	w.put("src/a.go", "mine")
	w.fenced(a.write("src/a.go", "a retry"), api.ReasonChanged)
	w.ok(a.write("src/b.go", "another file is not blocked"))
	a.rewrite("src/a.go", "honest")
	w.ok(files.Check(a.Agent, "src/a.go"))
	if live := w.live(); len(live) != 1 || live[0].Token != token {
		t.Errorf("the lease was not kept: %+v", live)
	}
}

func TestOnlySeeingAFilesContentCountsAsReadingIt(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	w.put("docs/short", "B's\x1b[2J line\n")
	w.put("docs/long", strings.Repeat("B's\n", 1000))
	a.acquire("docs", "docs/short")
	a.state("docs")
	w.fenced(a.write("docs/short", "blind"), api.ReasonChanged)

	if text := a.state("docs/short").Text(); !strings.Contains(text, `| B's\x1b[2J line`) {
		t.Errorf("the content is not shown:\n%s", text)
	}
	w.ok(a.write("docs/short", "informed"))
	if text := a.state("docs/long").Text(); !strings.Contains(text, "leasefence read docs/long") || len(text) > 1000 {
		t.Errorf("no advice to read it:\n%s", text)
	}
	w.fenced(a.write("docs/long", "blind"), api.ReasonChanged)
}

func TestWriteWithNoLeaseLeavesNoneAndRespectsOthers(t *testing.T) {
	w := newFileWorld(t)
	a, b := w.holder("A"), w.holder("B")
	w.ok(a.write("new/file", "A's"))
	if live := w.live(); len(live) != 0 {
		t.Errorf("left %+v", live)
	}
	b.acquire("new")
	w.refused(a.write("new/file", "more"), api.CodeHeld, "")
	b.release()
	w.ok(a.write("new/file", "more"))
}

func TestRefusedWriteDoesNotCostALapsedHolderItsLease(t *testing.T) {
	w := newFileWorld(t)
	a, b := w.holder("A"), w.holder("B")
	a.rewrite("plan.md", "A's")
	b.acquire("plan.md")
	b.rewrite("plan.md", "B's")
	w.lapse()
	w.fenced(a.write("plan.md", "stale"), api.ReasonChanged)
	w.ok(b.write("plan.md", "B goes on"))
}

func TestFileWriteWithTheServiceDownIsUnavailable(t *testing.T) {
	w := newFileWorld(t)
	a, b := w.holder("A"), w.holder("B")
	a.acquire("leased")
	a.rewrite("leased", "old")
	b.rewrite("free", "old")
	w.server.Stop()
	w.refused(a.write("leased", "new"), api.CodeUnavailable, "")
	w.refused(b.write("free", "new"), api.CodeUnavailable, "")
	w.refused(b.write("new/file", "new"), api.CodeUnavailable, "")
	w.refused(b.write("leased", "never read"), api.CodeUnavailable, "")
	w.has("leased", "old")
	w.has("free", "old")
	if entries, _ := os.ReadDir(w.root); len(entries) != 4 {
		t.Errorf("the project has %v", entries)
	}
	w.ok(a.Unread())
}
