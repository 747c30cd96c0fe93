package git_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

// holder is one agent's checkout and what the agent side would keep for it. No
// service takes part, so each of its writes is as if its claim had passed.
type holder struct {
	*testgit.Repo
	t      *testing.T
	name   string
	branch string
	fence  guard.Fence
	last   guard.Version
	// takeOver goes with each push.
	takeOver bool
}

func newHolder(t *testing.T, checkout *testgit.Repo, name, branch string) *holder {
	return &holder{Repo: checkout, t: t, name: name, branch: branch}
}

// twoHolders gives A and B a clone each of one remote.
func twoHolders(t *testing.T, branch string) (remote *testgit.Repo, a, b *holder) {
	t.Parallel()
	remote = testgit.NewRemote(t)
	return remote, newHolder(t, remote.Clone(), "A", branch), newHolder(t, remote.Clone(), "B", branch)
}

func oneHolder(t *testing.T, branch string) (remote *testgit.Repo, a *holder) {
	t.Parallel()
	remote = testgit.NewRemote(t)
	return remote, newHolder(t, remote.Clone(), "A", branch)
}

func (h *holder) remote() *git.Remote {
	h.t.Helper()
	remote := git.Open(h.Dir, "origin")
	return remote
}

// guard is new each time, as it is for each command.
func (h *holder) guard() *git.Branch {
	h.t.Helper()
	branch, err := h.remote().Branch(h.branch)
	must(h.t, err)
	return branch
}

func (h *holder) lease(token api.Token) guard.Fence {
	return guard.NewFence("default", h.name, token, h.name+token.String())
}

// grant seals and then reads, as an acquire does.
func (h *holder) grant(token api.Token) guard.Reading {
	h.t.Helper()
	branch := h.guard()
	h.fence = h.lease(token)
	must(h.t, branch.Seal(h.t.Context(), h.fence))
	reading, err := branch.Read(h.t.Context(), h.last)
	must(h.t, err)
	h.last = reading.Version
	return reading
}

func (h *holder) read() (git.State, string) {
	h.t.Helper()
	reading, err := h.guard().Read(h.t.Context(), h.last)
	must(h.t, err)
	return reading.Facts.(git.State), strings.Join(reading.Lines, "\n")
}

// push sends a commit, or deletes the branch if sha is empty.
func (h *holder) push(sha string) (git.Pushed, error) {
	branch := h.guard()
	hook, err := branch.PrePush(h.t.Context(), sha, io.Discard)
	must(h.t, err)
	pushed, err := branch.Push(h.t.Context(), git.PushRequest{Fence: h.fence, SHA: sha, Last: h.last, TakeOver: h.takeOver, Hook: hook})
	if pushed.Version != nil {
		h.last = pushed.Version
	}
	return pushed, err
}

func (h *holder) mustPush(sha string) git.Pushed {
	h.t.Helper()
	pushed, err := h.push(sha)
	must(h.t, err)
	return pushed
}

func (h *holder) head() string { return h.Git("rev-parse", "HEAD") }

// work commits a change to the holder's own file.
func (h *holder) work(subject string) string {
	h.t.Helper()
	return h.Commit(h.name+".txt", subject, subject)
}

// refused pushes, and expects FENCED for the reason.
func (h *holder) refused(sha string, reason api.Reason) api.Error {
	h.t.Helper()
	_, err := h.push(sha)
	return wantFenced(h.t, err, reason)
}

func (h *holder) fenceRef() string { return fenceref.Of(fenceref.Heads + h.branch) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFenced(t *testing.T, err error, reason api.Reason) api.Error {
	t.Helper()
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || refusal.Code != api.CodeFenced || refusal.Reason != reason {
		t.Fatalf("got %v, want FENCED (%s)", err, reason)
	}
	return *refusal
}

// wantFailure expects an error that is not FENCED and has the phrases.
func wantFailure(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil || errors.Is(err, api.ErrFenced) {
		t.Fatalf("got %v, want a failure that is not FENCED", err)
	}
	wantText(t, err.Error(), phrases...)
}

func wantText(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

func wantBranch(t *testing.T, remote *testgit.Repo, branch, sha string) {
	t.Helper()
	if got := remote.Branch(branch); got != sha {
		t.Fatalf("%s is at %q, want %q", branch, got, sha)
	}
}
