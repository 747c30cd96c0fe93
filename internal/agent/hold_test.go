package agent_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
	"github.com/leasefence/leasefence/internal/testkit"
)

func TestHolderReusesAndWidensItsOwnLease(t *testing.T) {
	w := newFileWorld(t)
	a, b := w.holder("A"), w.holder("B")
	first := a.acquire("db/migrations", "docs")
	if again := a.acquire("DB/migrations/0042.sql"); !again.Reused || again.Token != first.Token {
		t.Errorf("%+v", again.Lease)
	}
	b.acquire("db/seeds")
	w.refused(a.tryAcquire("db"), api.CodeHeld, "")
	if kept := a.acquire("docs"); kept.Token != first.Token {
		t.Errorf("a refused widening cost the lease: %+v", kept.Lease)
	}
	// B's token is newer than A's, but B never had anything of A's.
	b.release()
	wide := a.acquire("db")
	if live := w.live(); len(live) != 1 || wide.Token <= first.Token || !slices.Contains(wide.Resources, "docs") {
		t.Errorf("%+v", live)
	}
}

func TestWideningTellsARivalFromANeighbour(t *testing.T) {
	for taken, reason := range map[string]api.Reason{"db/migrations": api.ReasonSuperseded, "db/seeds": ""} {
		t.Run(taken, func(t *testing.T) {
			w := newFileWorld(t)
			a := w.holder("A")
			a.acquire("db/migrations")
			inTheGap := sync.OnceFunc(func() { w.holder("B").acquire(taken) })
			a.after = func(path string, _ int) {
				if path == "/v1/release" {
					inTheGap()
				}
			}
			if err := a.tryAcquire("db"); reason != "" {
				w.fenced(err, reason)
			} else {
				w.refused(err, api.CodeHeld, "")
				w.ok(a.write("db/migrations/0042.sql", "still A's"))
			}
		})
	}
}

func TestParallelCommandsOfOneHolderShareOneLease(t *testing.T) {
	w := newFileWorld(t)
	var commands sync.WaitGroup
	for _, name := range []string{"src", "src", "src/a", "src/b", "src/c", "src/a/deep", "src", "src/b"} {
		a := w.holder("A")
		commands.Go(func() {
			for _, err := range []error{a.tryAcquire(name), a.write(name+"/file", "A's"), a.Heartbeat(t.Context()), a.Park(t.Context())} {
				if err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		})
	}
	commands.Wait()
	a := w.holder("A")
	w.ok(a.Unpark(t.Context()))
	if held, _ := a.Held(); len(held) != 1 || len(w.live()) != 1 {
		t.Errorf("A has %+v, and the service %+v", held, w.live())
	}
}

func TestParkedLeaseComesBackOnlyIfNobodyCame(t *testing.T) {
	w := newFileWorld(t)
	a, b := w.holder("A"), w.holder("B")
	a.acquire("docs")
	a.rewrite("docs/a", "one")
	w.ok(a.Park(t.Context()))
	if live := w.live(); len(live) != 0 {
		t.Errorf("parked, but %+v", live)
	}
	w.ok(a.write("docs/a", "two"))

	w.ok(a.Park(t.Context()))
	b.acquire("docs/b")
	b.release()
	w.fenced(a.write("docs/a", "three"), api.ReasonSuperseded)
	a.state("docs")

	// Here too, reading the state first spares the refusal.
	a.acquire("docs")
	w.ok(a.Park(t.Context()))
	b.rewrite("docs/b", "B's")
	a.state("docs")
	a.acquire("docs")
}

func TestParkingInParallelIsNoLoss(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	docs := a.acquire("docs")
	for name, call := range map[string]func() error{
		"edit":  func() error { return a.edit("docs") },
		"renew": func() error { _, err := a.Renew(t.Context(), nil, 0); return errors.Join(err, a.Unpark(t.Context())) },
	} {
		park := sync.OnceFunc(func() { w.ok(w.holder("A").Park(t.Context())) })
		a.before = func(path string) {
			if path == "/v1/renew" {
				park()
			}
		}
		w.ok(errors.Join(call(), a.Unread()))
		if live := w.live(); len(live) != 1 || live[0].Token <= docs.Token {
			t.Errorf("%s: %+v", name, live)
		}
	}
}

func TestTheEndOfATurnSparesALeaseThatAJobUses(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	w.ok(errors.Join(a.edit("idle"), a.edit("running")))
	a.acquire("asked")
	run, err := a.StartRun(t.Context(), agent.RunRequest{AcquireRequest: agent.AcquireRequest{Resources: []string{"running"}}})
	w.ok(errors.Join(err, a.Park(t.Context())))
	_, err = a.ReleaseIdle(t.Context())
	if live := w.live(); err != nil || len(live) != 1 || live[0].Resources[0] != "running" {
		t.Errorf("%+v, %v", live, err)
	}
	w.ok(run.Finish(t.Context()))
}

func TestLastRunReleasesASharedLease(t *testing.T) {
	w := newFileWorld(t)
	a := w.holder("A")
	var runs []*agent.Run
	for range 2 {
		run, err := a.StartRun(t.Context(), agent.RunRequest{AcquireRequest: agent.AcquireRequest{Resources: []string{"job"}, Shared: true, TTL: time.Hour}})
		w.ok(err)
		runs = append(runs, run)
	}
	for i, run := range runs {
		if w.ok(run.Finish(t.Context())); len(w.live()) != 1-i {
			t.Errorf("after run %d: %+v", i, w.live())
		}
	}
}

func TestHolderWithNothingAsksNobodyAndWritesNothing(t *testing.T) {
	w := newFileWorld(t)
	a, ctx := w.holder("A"), t.Context()
	_, released := a.ReleaseIdle(ctx)
	_, status := a.Status(ctx)
	for _, err := range []error{a.Heartbeat(ctx), a.Park(ctx), a.Unpark(ctx), a.Unread(), files.Check(a.Agent, "a"), released, status} {
		w.ok(err)
	}
	if entries, _ := os.ReadDir(w.state); a.requests.Load() != 0 || len(entries) != 0 {
		t.Errorf("%d requests, and state %v", a.requests.Load(), entries)
	}
}

func TestWaitingInLineHoldsUpNoOtherCommand(t *testing.T) {
	w := newFileWorld(t)
	a, b := w.holder("A"), w.holder("B")
	b.acquire("src/x")
	waited := make(chan error)
	go func() {
		_, err := a.Acquire(t.Context(), agent.AcquireRequest{Resources: []string{"src/x"}, Wait: 5 * time.Minute})
		waited <- err
	}()
	testkit.Eventually(t, "A to be waiting", func() bool { return strings.Contains(b.state("src/x").Text(), `waiting: 1, first "A"`) })
	w.ok(a.write("src/y", "meanwhile"))
	b.release()
	w.ok(<-waited)
}

func TestHeldKeepsAPurposeThatReadsLikeItsAdvice(t *testing.T) {
	w := newFileWorld(t)
	_, err := w.holder("A").Acquire(t.Context(), agent.AcquireRequest{Resources: []string{"docs"}, Purpose: "long; do other work meanwhile"})
	w.ok(err)
	told := w.refused(w.holder("B").tryAcquire("docs"), api.CodeHeld, "").Detail
	if !strings.Contains(told, "meanwhile") || !strings.HasSuffix(told, "--wait 5m") || strings.Contains(told, "wait_ms") {
		t.Error(told)
	}
}
