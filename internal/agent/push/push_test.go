package push_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/push"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// pusher is a holder with a clone of its own.
type pusher struct {
	*agent.Agent
	clone *testgit.Repo
	t     *testing.T
}

func twoPushers(t *testing.T) (s *testserver.Server, remote *testgit.Repo, a, b pusher) {
	t.Parallel()
	s, remote = testserver.Start(t), testgit.NewRemote(t)
	open := func(holder string) pusher {
		p := pusher{clone: remote.Clone(), t: t}
		var err error
		p.Agent, err = agent.Open(agent.Options{
			Client: client.Config{URLs: []string{s.URL}}, Holder: holder, StateDir: t.TempDir(), Dir: p.clone.Dir,
			Getenv: func(string) string { return "" },
		})
		p.ok(err)
		return p
	}
	return s, remote, open("A"), open("B")
}

func (p pusher) ok(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("%v", err)
	}
}

func (p pusher) acquire(resources ...string) {
	p.t.Helper()
	_, err := p.Acquire(p.t.Context(), agent.AcquireRequest{Resources: resources, TTL: time.Hour})
	p.ok(err)
}

func (p pusher) commit(subject string) string { return p.clone.Commit(p.Holder, subject, subject) }

func (p pusher) push() error {
	_, err := push.Push(p.t.Context(), p.Agent, push.Request{})
	return err
}

func (p pusher) fenced(err error, reason api.Reason) {
	p.t.Helper()
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.CodeFenced || e.Reason != reason {
		p.t.Fatalf("%s got %v, want FENCED (%s)", p.Holder, err, reason)
	}
}

// stall starts a push and returns once its claim has passed and git is waiting
// in the pre-push hook. Calling resume lets it go on to the remote.
func (p pusher) stall() (resume func() error) {
	p.clone.Hook("pre-push", `rm "$0"; touch .git/stalled; while [ -e .git/stalled ]; do sleep 0.02; done`)
	stalled, done := filepath.Join(p.clone.Dir, ".git", "stalled"), make(chan error, 1)
	go func() { done <- p.push() }()
	testkit.Eventually(p.t, "the push to stall", func() bool { _, err := os.Stat(stalled); return err == nil })
	return func() error {
		p.ok(os.Remove(stalled))
		return <-done
	}
}

func TestRemoteRefusesAPushWhoseClaimPassedBeforeTheNextGrant(t *testing.T) {
	for name, meanwhile := range map[string]func(a, b pusher){
		"before B has written": func(_, _ pusher) {},
		"after B has written":  func(_, b pusher) { b.commit("B's"); b.ok(b.push()) },
		"after a fetch":        func(a, b pusher) { b.commit("B's"); b.ok(b.push()); a.clone.Git("fetch") },
		"after the branch went away and came back": func(_, b pusher) {
			_, err := push.Push(b.t.Context(), b.Agent, push.Request{Branch: "main", Delete: true, TakeOver: true})
			b.ok(errors.Join(err, b.push()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, remote, a, b := twoPushers(t)
			remote.Git("config", "receive.denyDeleteCurrent", "ignore")
			a.acquire("git:main")
			a.commit("stale")
			resume := a.stall()
			s.Advance(2 * time.Hour)
			b.acquire("git:main")
			meanwhile(a, b)

			a.fenced(resume(), api.ReasonSuperseded)
			if remote.Branch("main") != b.clone.Branch("main") {
				t.Fatal("the branch is not as B left it")
			}
			b.commit("B goes on")
			b.ok(b.push())
			a.fenced(a.push(), api.ReasonUnread)

			page, err := s.Client().Events(t.Context(), api.EventsQuery{Holder: "A", Types: []api.EventType{api.EventClaim, api.EventFenced}})
			a.ok(err)
			if e := page.Events; len(e) < 2 || e[0].Type != api.EventClaim || !strings.Contains(e[1].Detail, "fence on the remote") {
				t.Errorf("want A's claim and then the remote's refusal, got %+v", e)
			}
		})
	}
}

func TestPushAfterParkingUsesTheNewToken(t *testing.T) {
	_, remote, a, person := twoPushers(t)
	a.acquire("git:main")
	sha := a.commit("one")
	a.ok(errors.Join(a.Park(t.Context()), a.push()))
	if remote.Branch("main") != sha {
		t.Fatal("the push did not land")
	}

	a.ok(a.Park(t.Context()))
	person.clone.Git("pull")
	person.commit("a person's")
	person.clone.Git("push")
	a.commit("two")
	a.fenced(a.push(), api.ReasonChanged)
	a.clone.Git("pull", "--rebase")
	a.ok(a.push())
}

func TestLeaseInAnotherCaseCoversTheBranch(t *testing.T) {
	_, remote, a, _ := twoPushers(t)
	a.acquire("GIT:Main")
	sha := a.commit("one")
	if a.ok(a.push()); remote.Branch("main") != sha {
		t.Fatal("the push did not land on main")
	}
}

func TestOperatorsSeeFencesBypassesAndTheGuarantee(t *testing.T) {
	_, _, a, b := twoPushers(t)
	a.acquire("git:main")
	sha := b.commit("around")
	b.clone.Git("push")

	targets, err := b.Targets(t.Context())
	b.ok(err)
	var main api.Resource
	for _, target := range targets {
		if target.Kind == "git" {
			main = target.Resource
		}
	}
	branch, err := git.BranchOf(b.Project, main)
	b.ok(err)
	if changes, err := branch.Around(t.Context()); len(changes) != 1 || changes[0].New != sha || changes[0].Holder != "A" {
		t.Errorf("around %q: %+v, %v", main, changes, err)
	}
	if d, err := git.Of(b.Project).Diagnose(t.Context()); d.Guarantee != git.GuaranteeFence || d.Fences != 1 {
		t.Errorf("got %+v, %v", d, err)
	}

	b.clone.Git("remote", "remove", "origin")
	if _, err := git.Of(b.Project).Diagnose(t.Context()); !errors.Is(err, git.ErrNoRemote) {
		t.Errorf("with no remote: %v", err)
	}
	_, err = b.Targets(t.Context())
	b.ok(err)
}
