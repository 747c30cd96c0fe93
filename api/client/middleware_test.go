package client_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// gateRig is a Gate whose checks a test can act behind, just as each is answered.
type gateRig struct {
	*client.Gate
	t      *testing.T
	server *testserver.Server
}

type afterCheckKey struct{}

func newGateRig(t *testing.T) *gateRig {
	t.Parallel()
	g := &gateRig{t: t, server: testserver.Start(t)}
	g.Gate = g.server.ClientWith(client.Config{HTTPClient: &http.Client{Transport: g}, Timeout: time.Hour}).NewGate()
	return g
}

func (*gateRig) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := http.DefaultTransport.RoundTrip(r)
	if act, ok := r.Context().Value(afterCheckKey{}).(func()); ok {
		act()
	}
	return answer, err
}

func (g *gateRig) afterCheck(act func()) context.Context {
	return context.WithValue(g.t.Context(), afterCheckKey{}, sync.OnceFunc(act))
}

func (g *gateRig) acquire(resource string) api.CheckRequest {
	grant, err := g.server.Client().Acquire(g.t.Context(), api.AcquireRequest{Resource: resource, Holder: "of " + resource, TTLMs: 600_000})
	if err != nil {
		g.t.Fatal(err)
	}
	return api.CheckRequest{Resource: resource, Token: grant.Token, Secret: grant.Secret}
}

func (g *gateRig) want(ctx context.Context, req api.CheckRequest, want error) {
	g.t.Helper()
	wrote := false
	if err := g.Do(ctx, req, func() error { wrote = true; return nil }); !errors.Is(err, want) || wrote != (want == nil) {
		g.t.Errorf("%s: wrote is %t, with %v; want %v", req.Resource, wrote, err, want)
	}
}

func TestGateRefusesAWriteThatWasOvertakenAfterItsCheck(t *testing.T) {
	g := newGateRig(t)
	for _, c := range []struct {
		first, second string
		want          error
	}{
		{"same", "SAME", client.ErrFenced}, {"a", "a/b/c", client.ErrFenced}, {"d/e/f", "d", client.ErrFenced},
		{"g/h", "g/i", nil}, {"j", "jk", nil},
	} {
		g.want(g.afterCheck(func() {
			g.server.Advance(time.Hour)
			g.want(t.Context(), g.acquire(c.second), nil)
		}), g.acquire(c.first), c.want)
	}
}

func TestGateKeepsRefusingWhenTheServiceGoesDownBehindTheCheck(t *testing.T) {
	g := newGateRig(t)
	g.want(g.afterCheck(func() {
		g.server.Advance(time.Hour)
		g.want(t.Context(), g.acquire("r"), nil)
		g.server.Stop()
	}), g.acquire("r"), client.ErrFenced)
}

func TestGateRunsOneWriteAtATimeForEachResource(t *testing.T) {
	g := newGateRig(t)
	folder, other := g.acquire("folder"), g.acquire("other")
	file := folder
	file.Resource = "folder/file"
	err := g.Do(t.Context(), folder, func() error {
		g.want(t.Context(), other, nil)
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		g.want(ctx, file, context.DeadlineExceeded)
		return http.ErrAbortHandler
	})
	if !errors.Is(err, http.ErrAbortHandler) {
		t.Errorf("the write's own error became %v", err)
	}
	func() {
		defer func() { _ = recover() }()
		_ = g.Do(t.Context(), folder, func() error { panic("a handler's bug") })
	}()
	g.want(t.Context(), file, nil)
}

func TestMiddlewareNeedsTheTokenAndItsSecret(t *testing.T) {
	g := newGateRig(t)
	stale := g.acquire("invoices")
	g.server.Advance(time.Hour)
	held := g.acquire("invoices")
	handler := g.Middleware(func(*http.Request) string { return "invoices" })(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
	}))
	want := func(token, secret string, status int, piece string) {
		t.Helper()
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/", nil)
		r.Header.Set(api.TokenHeader, token)
		r.Header.Set(api.SecretHeader, secret)
		if handler.ServeHTTP(w, r); w.Code != status || !strings.Contains(w.Body.String(), piece) || strings.Contains(w.Body.String(), held.Secret[:20]) {
			t.Errorf("got %d %s; want %d with %q", w.Code, w.Body, status, piece)
		}
	}
	want(stale.Token.String(), stale.Secret, http.StatusPreconditionFailed, "superseded")
	want(held.Token.String(), stale.Secret, http.StatusPreconditionFailed, "not_covered")
	want(api.MaxToken.String(), stale.Secret, http.StatusPreconditionFailed, "FENCED")
	want(held.Token.String(), " ", http.StatusBadRequest, api.SecretHeader)
	want(held.Secret, held.Token.String(), http.StatusBadRequest, api.TokenHeader)
	// The made-up token above has not raised the Gate.
	want(held.Token.String(), held.Secret, http.StatusCreated, "")
	g.want(t.Context(), api.CheckRequest{Resource: "invoices", Token: held.Token}, client.ErrInvalid)
	g.server.Stop()
	want(held.Token.String(), held.Secret, http.StatusServiceUnavailable, "UNAVAILABLE")
}
