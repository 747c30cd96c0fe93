package agent_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func TestAFailedSealLeavesTheHolderWithWhatItHad(t *testing.T) {
	w := newFileWorld(t)
	w.put(".leasefence.yaml", "resources: [{name: db/schema, database: {url_env: LEASEFENCE_TEST_NOT_SET}}]")
	a := w.holder("A")
	a.acquire("db/seeds/a.sql")
	if err := a.tryAcquire("db"); err == nil || errors.Is(err, api.ErrFenced) {
		t.Fatalf("got %v", err)
	}
	if live := w.live(); len(live) != 1 || !slices.Equal(live[0].Resources, []string{"db/seeds/a.sql"}) {
		t.Fatalf("A has %+v", live)
	}
	w.ok(a.write("db/seeds/a.sql", "still A's"))
}

func TestReleaseRecoversTheGrantOfAKilledAcquire(t *testing.T) {
	w := newFileWorld(t)
	if !diesAt(2, w.holder("A"), func(h *fileHolder) { _ = h.tryAcquire("docs") }) || len(w.live()) != 1 {
		t.Fatalf("the kill left %+v", w.live())
	}
	if released, err := w.holder("A").Release(t.Context(), nil, ""); err != nil || len(released) != 1 {
		t.Fatalf("%+v, %v", released, err)
	}
	w.holder("B").acquire("docs")
}

func TestAWriteUnderALeaseThatWasReleasedElsewhereIsFenced(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	a.acquire("docs")
	held, err := a.Held()
	w.ok(err)
	_, err = a.Service.Release(t.Context(), api.ReleaseRequest{LeaseID: held[0].ID})
	w.ok(err)
	w.fenced(a.write("docs/a", "late"), api.ReasonReleased)
	w.fenced(a.tryAcquire("docs"), api.ReasonUnread)
	a.state("docs")
	a.acquire("docs")

	// The holder's own release is no loss, even if it never heard the answer.
	if !diesAt(2, w.holder("A"), func(h *fileHolder) { h.release() }) || len(w.live()) != 0 {
		t.Fatalf("the kill left %+v", w.live())
	}
	w.ok(a.write("docs/a", "A's"))
}

func TestAnotherServiceCannotTakeALeaseAway(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	token := a.acquire("docs").Token
	astray := (&fileWorld{T: t, server: testserver.Start(t), root: w.root, state: w.state}).holder("A")
	_, err := astray.Status(t.Context())
	w.ok(errors.Join(err, astray.Heartbeat(t.Context())))
	astray.state("docs")
	astray.release()
	if again := a.acquire("docs"); again.Token != token {
		t.Errorf("%+v", again.Lease)
	}
	a.release()
	w.holder("B").acquire("docs")
}

func TestADamagedStateFileIsNamedAndForgetsNoLoss(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	dir, err := a.Folder()
	w.ok(err)
	path := filepath.Join(dir, "state.json")
	texts := []string{"", "null", "{", `{"format":1}`, `{"format":1,"data":null}`}
	for _, list := range []string{"leases", "asks", "runs", "lost", "stale"} {
		for _, item := range []string{"null", "{}", "7", `{"resources":[".."]}`} {
			texts = append(texts, `{"format":1,"data":{"holder":"A","`+list+`":[`+item+`]}}`)
		}
	}
	for _, text := range texts {
		w.ok(os.WriteFile(path, []byte(text), 0o600))
		for _, err := range []error{a.tryAcquire("docs"), a.write("a", ""), a.Heartbeat(t.Context()), a.Unread()} {
			if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "leasefence state") {
				t.Errorf("%s: got %v", text, err)
			}
		}
	}
}

func TestANameOfAnotherKindGetsALeaseAndNoFence(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	for name, unguarded := range map[string]bool{"s3://bucket/key": true, "port:8080": true, "docs/10:30.md": false} {
		if text := a.acquire(name).Text(); strings.Contains(text, "nothing is fenced") != unguarded || strings.Contains(text, "file:") == unguarded {
			t.Error(text)
		}
		w.refused(w.holder("B").tryAcquire(name), api.CodeHeld, "")
	}
}
