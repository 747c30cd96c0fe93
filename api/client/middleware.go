package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"

	"github.com/leasefence/leasefence/api"
)

// Gate fences a write path that lives in one process. A check alone can be out
// of date by the time of the commit, so a Gate also runs one call at a time for
// each resource, and refuses any token below the highest that it has let in.
//
// The read that a write is based on must pass through the Gate too: that is what
// shuts the previous holder out before the new one looks. A Gate keeps its tokens
// in memory, an entry for each resource. It is safe for concurrent use.
type Gate struct {
	client *Client

	mu sync.Mutex
	// running has the resources in use, and a channel that is closed when each is free.
	running map[api.Resource]chan struct{}
	// at has the highest token of each key, and within that of it and all under it.
	at, within map[string]api.Token
}

// NewGate returns a Gate that checks leases in the client's namespace.
func (c *Client) NewGate() *Gate {
	return &Gate{client: c, running: map[api.Resource]chan struct{}{}, at: map[string]api.Token{}, within: map[string]api.Token{}}
}

// Do calls write if req, which must have the secret, shows a lease that is held
// now and covers req.Resource. Write must have committed or failed when it returns,
// and must not call Do for a resource that overlaps its own.
func (g *Gate) Do(ctx context.Context, req api.CheckRequest, write func() error) error {
	resource, err := api.ParseResource(req.Resource)
	if err != nil {
		return api.Invalidf("resource", "%v", err)
	}
	if req.Secret == "" {
		return api.Invalidf("secret", "it is required, since anyone can copy a token")
	}
	if _, err := g.client.Check(ctx, req); err != nil {
		return err
	}
	waited, err := g.lock(ctx, resource)
	if err != nil {
		return err
	}
	defer g.unlock(resource)
	// The service also records a refusal, and names who has the resource now.
	if highest := g.raise(resource, req.Token); highest > req.Token {
		if _, err := g.client.Check(ctx, req); errors.Is(err, api.ErrFenced) {
			return err
		}
		return api.Fenced(api.Refusal{Reason: api.ReasonSuperseded, Resource: resource.Name, Token: req.Token, CurrentToken: highest})
	}
	if waited {
		if _, err := g.client.Check(ctx, req); err != nil {
			return err
		}
	}
	return write()
}

// Middleware passes every request through Do, with the token and secret from its
// headers and the resource that the function names. It answers a refusal as the
// service would: FENCED has the status 412, and an outage 503.
func (g *Gate) Middleware(resource func(*http.Request) string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			req, err := api.CheckFromHeader(resource(r), r.Header)
			if err == nil {
				err = g.Do(r.Context(), req, func() error {
					next.ServeHTTP(w, r)
					return nil
				})
			}
			if err != nil {
				writeProblem(w, err)
			}
		})
	}
}

func writeProblem(w http.ResponseWriter, err error) {
	problem, ok := errors.AsType[*api.Error](err)
	// A refused API key is the write path's own, and no fault of its caller.
	if !ok || problem.Code == api.CodeUnauthorized || problem.Code == api.CodeForbidden {
		problem = api.Errorf(api.CodeUnavailable, "the lease could not be checked, so nothing was written: %v", err)
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem)
}

// lock waits until nothing that overlaps r is in use.
func (g *Gate) lock(ctx context.Context, r api.Resource) (waited bool, err error) {
	for ; ; waited = true {
		busy := g.tryLock(r)
		if busy == nil {
			return waited, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return waited, context.Cause(ctx)
		}
	}
}

func (g *Gate) tryLock(r api.Resource) (busy <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for other, free := range g.running {
		if other.Overlaps(r) {
			return free
		}
	}
	g.running[r] = make(chan struct{})
	return nil
}

func (g *Gate) unlock(r api.Resource) {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.running[r])
	delete(g.running, r)
}

// raise returns the highest token so far of anything that overlaps r, and records
// token unless it is lower.
func (g *Gate) raise(r api.Resource, token api.Token) (highest api.Token) {
	g.mu.Lock()
	defer g.mu.Unlock()
	keys := append(r.Ancestors(), r.Key)
	highest = g.within[r.Key]
	for _, key := range keys {
		highest = max(highest, g.at[key])
	}
	if token >= highest {
		g.at[r.Key] = token
		for _, key := range keys {
			g.within[key] = max(g.within[key], token)
		}
	}
	return highest
}
