package agent_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/files"
	"github.com/leasefence/leasefence/internal/disk"
)

// cutPower drops all that the holder has not synced.
func (h *fileHolder) cutPower() {
	dir, err := h.Folder()
	h.w.ok(err)
	logs, _ := filepath.Glob(filepath.Join(dir, "*"+disk.LogSuffix))
	for _, log := range logs {
		h.w.ok(os.Remove(log))
	}
}

func TestAPowerCutLiftsNoRefusal(t *testing.T) {
	w := newFileWorld(t)
	a, b := w.holder("A"), w.holder("B")
	w.put("plan.md", "first")
	_, err := files.Read(a.Agent, "plan.md", io.Discard)
	w.ok(err)
	a.acquire("docs")
	a.cutPower()

	w.lapse()
	b.acquire("docs")
	b.rewrite("plan.md", "B's")
	b.release()
	w.fenced(a.tryAcquire("other"), api.ReasonSuperseded)
	a.cutPower()
	w.fenced(a.Unread(), api.ReasonUnread)
	a.state("docs")
	w.fenced(files.Check(a.Agent, "plan.md"), api.ReasonChanged)
	w.fenced(a.write("plan.md", "stale"), api.ReasonChanged)
	a.cutPower()
	w.fenced(a.write("plan.md", "stale"), api.ReasonChanged)

	a.rewrite("plan.md", "A's")
	w.has("plan.md", "A's")
}

func TestAPowerCutHidesNoChange(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	a.acquire("docs")
	w.put("docs/plan.md", "by an editor")
	a.cutPower()
	a.state("docs")
	a.release()
	page, err := w.server.Client().Events(t.Context(), api.EventsQuery{Types: []api.EventType{api.EventRelease}})
	if err != nil || len(page.Events) != 1 || page.Events[0].Unused {
		t.Errorf("%+v, %v", page.Events, err)
	}
}

func TestWritesUnderALeaseSyncTheStateOnce(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	a.acquire("plan.md")
	a.rewrite("plan.md", "first")
	dir, _ := a.Folder()
	before, err := os.Stat(filepath.Join(dir, "state.json"))
	w.ok(err)
	a.rewrite("plan.md", "second")
	if after, err := os.Stat(filepath.Join(dir, "state.json")); err != nil || !after.ModTime().Equal(before.ModTime()) {
		t.Errorf("it was saved again (%v)", err)
	}
}
