package agent_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// fileWorld is a real service, and a project whose files holders share.
type fileWorld struct {
	*testing.T
	server      *testserver.Server
	root, state string
}

func newFileWorld(t *testing.T) *fileWorld {
	t.Parallel()
	w := &fileWorld{T: t, server: testserver.Start(t), root: t.TempDir(), state: t.TempDir()}
	w.put(".leasefence.yaml", "")
	return w
}

func (w *fileWorld) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *fileWorld) refused(err error, code api.Code, reason api.Reason) api.Error {
	w.Helper()
	e, ok := errors.AsType[*api.Error](err)
	if !ok || e.Code != code || e.Reason != reason {
		w.Fatalf("got %v, want %s %s", err, code, reason)
	}
	return *e
}

func (w *fileWorld) fenced(err error, reason api.Reason) api.Error {
	w.Helper()
	return w.refused(err, api.CodeFenced, reason)
}

func (w *fileWorld) put(name, text string) {
	path := filepath.Join(w.root, name)
	w.ok(errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o644)))
}

func (w *fileWorld) has(name, want string) {
	w.Helper()
	if got, err := os.ReadFile(filepath.Join(w.root, name)); err != nil || string(got) != want {
		w.Fatalf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

// lapse moves the service's clock past every deadline.
func (w *fileWorld) lapse() { w.server.Advance(2 * time.Hour) }

func (w *fileWorld) live() []api.Lease {
	list, err := w.server.Client().Leases(w.Context(), api.LeasesQuery{})
	w.ok(err)
	return list.Leases
}

// fileHolder is an agent whose requests a test can watch and interrupt.
type fileHolder struct {
	*agent.Agent
	w        *fileWorld
	requests atomic.Int64
	// before and after run around each request; after gets the status.
	before func(path string)
	after  func(path string, status int)
}

func (w *fileWorld) holder(name string) *fileHolder {
	h := &fileHolder{w: w}
	var err error
	h.Agent, err = agent.Open(agent.Options{
		Client: client.Config{URLs: []string{w.server.URL}, HTTPClient: &http.Client{Transport: h}, RetryFor: -1, Timeout: time.Minute},
		Holder: name, StateDir: w.state, Dir: w.root,
	})
	w.ok(err)
	return h
}

func (h *fileHolder) RoundTrip(req *http.Request) (*http.Response, error) {
	if h.requests.Add(1); h.before != nil {
		h.before(req.URL.Path)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil || h.after == nil {
		return resp, err
	}
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(strings.NewReader(string(body)))
	h.after(req.URL.Path, resp.StatusCode)
	return resp, err
}

func (h *fileHolder) try(names ...string) (agent.Acquired, error) {
	return h.Acquire(h.w.Context(), agent.AcquireRequest{Resources: names, TTL: time.Hour})
}

func resources(names ...string) holder.Resources {
	parsed, _ := holder.Parse(names...)
	return parsed
}

// edit is a hook's check of an edit.
func (h *fileHolder) edit(name string) error {
	_, err := h.Edit(h.w.Context(), holder.Edit{Resource: resources(name)[0], Purpose: "an edit"})
	return err
}

func (h *fileHolder) tryAcquire(names ...string) error {
	_, err := h.try(names...)
	return err
}

func (h *fileHolder) acquire(names ...string) agent.Acquired {
	h.w.Helper()
	got, err := h.try(names...)
	h.w.ok(err)
	return got
}

func (h *fileHolder) release() {
	h.w.Helper()
	_, err := h.Release(h.w.Context(), nil, "")
	h.w.ok(err)
}

func (h *fileHolder) state(name string) agent.View {
	h.w.Helper()
	view, err := h.State(h.w.Context(), name)
	h.w.ok(err)
	return view
}

func (h *fileHolder) read(name string) {
	h.w.Helper()
	h.w.ok(files.Remember(h.Agent, name, holder.Printed))
}

func (h *fileHolder) write(name, text string) error {
	_, err := files.Write(h.w.Context(), h.Agent, name, strings.NewReader(text), "")
	return err
}

// rewrite is an honest edit: a read, then a write.
func (h *fileHolder) rewrite(name, text string) {
	h.w.Helper()
	h.read(name)
	h.w.ok(h.write(name, text))
}
