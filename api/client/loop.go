package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
)

// LoopConfig sets up a Loop.
type LoopConfig struct {
	// Holder names the agent. Two agents must not share a name.
	Holder string
	// Seal, if set, is called with every grant before it is used, including
	// the one that follows an approval. It raises the fence in the resources,
	// for instance by piping the grant to `leasefence seal`. If it fails, the
	// grant is released. It must not call the Loop.
	Seal func(ctx context.Context, grant api.Grant) error
}

// Loop carries one agent's leases through a harness's tool loop. Heartbeats come
// from work alone, so the leases lapse while the model stalls.
//
// Once a lease is lost, Acquire, Tool, Run and Approve return FENCED until
// ReadState has been called for each of its resources. A Loop keeps its leases
// in memory and is safe for concurrent use.
type Loop struct {
	client *Client
	config LoopConfig

	// mu is held across short requests, so that a heartbeat cannot take a
	// release for a loss. It is not held across a wait, a tool or an approval.
	mu     sync.Mutex
	leases []*loopLease
	unread []api.Refusal
	// running counts the subprocesses that live.
	running int
}

type loopLease struct {
	grant api.Grant
	// confirmed is when the last successful request about it was sent.
	confirmed time.Time
	// parked is the idempotency key of the acquire that takes it back, and
	// empty unless it is parked.
	parked string
	// released is false while a parked lease may still be held.
	released bool
}

// NewLoop returns a loop that holds nothing. It makes no request.
func (c *Client) NewLoop(cfg LoopConfig) (*Loop, error) {
	if cfg.Holder = strings.TrimSpace(cfg.Holder); cfg.Holder == "" {
		return nil, api.Invalidf("holder", "a loop needs the name of its agent")
	}
	return &Loop{client: c, config: cfg}, nil
}

// Acquire takes a lease for the loop's holder, whatever req.Holder says, and
// seals it. If one of the loop's leases covers the request already, it returns
// that one; a request that only overlaps one is INVALID.
func (l *Loop) Acquire(ctx context.Context, req api.AcquireRequest) (api.Grant, error) {
	names := req.Resources
	if req.Resource != "" {
		names = append([]string{req.Resource}, names...)
	}
	wanted, err := parseResources(names)
	if err != nil {
		return api.Grant{}, err
	}
	if err := l.Heartbeat(ctx); err != nil {
		return api.Grant{}, err
	}
	if grant, ok, err := l.reuse(wanted); ok || err != nil {
		return grant, err
	}
	req.Holder = l.config.Holder
	grant, err := l.client.Acquire(ctx, req)
	if err != nil {
		return api.Grant{}, err
	}
	lease := &loopLease{grant: grant, confirmed: time.Now()}
	if err := l.seal(ctx, grant); err != nil {
		return api.Grant{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leases = append(l.leases, lease)
	return grant, nil
}

func (l *Loop) reuse(wanted []api.Resource) (api.Grant, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lease := range l.leases {
		if !slices.ContainsFunc(wanted, lease.overlaps) {
			continue
		}
		if slices.ContainsFunc(wanted, func(r api.Resource) bool { return !lease.covers(r) }) {
			return api.Grant{}, false, api.Invalidf("resources", "the request overlaps your own lease on %s; release that, then acquire all that you need at once", quoted(lease.grant.Resources...))
		}
		return lease.grant, true, nil
	}
	return api.Grant{}, false, nil
}

func (l *Loop) seal(ctx context.Context, grant api.Grant) error {
	if l.config.Seal == nil {
		return nil
	}
	err := l.config.Seal(ctx, grant)
	if err == nil {
		return nil
	}
	// If this release fails too, the lease lapses, since nothing renews it.
	_, _ = l.client.Release(context.WithoutCancel(ctx), api.ReleaseRequest{LeaseID: grant.LeaseID})
	return fmt.Errorf("sealing %s: %w", quoted(grant.Resources...), err)
}

// Grant returns the loop's grant that covers a resource, for the token and the
// lease id of a write. Ask for it at each write: an approval replaces it.
func (l *Loop) Grant(resource string) (api.Grant, bool) {
	wanted, err := api.ParseResource(resource)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lease := range l.leases {
		if err == nil && lease.parked == "" && lease.covers(wanted) {
			return lease.grant, true
		}
	}
	return api.Grant{}, false
}

// Release ends the leases that overlap the resources, or all if none is named,
// and leaves the note for the next holder.
func (l *Loop) Release(ctx context.Context, note string, resources ...string) error {
	named, err := parseResources(resources)
	if err != nil {
		return err
	}
	return l.each(func(lease *loopLease) error {
		if len(named) > 0 && !slices.ContainsFunc(named, lease.overlaps) {
			return nil
		}
		if _, err := l.client.Release(ctx, api.ReleaseRequest{LeaseID: lease.grant.LeaseID, Note: note}); err != nil {
			return err
		}
		l.forget(lease)
		return nil
	})
}

// each calls step on every lease under the lock, and records those that it
// finds lost. A FENCED outranks any other error.
func (l *Loop) each(step func(*loopLease) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var fenced, failed error
	for _, lease := range slices.Clone(l.leases) {
		err := step(lease)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeFenced {
			l.lose(lease, refusal.Refusal)
			fenced = err
		} else if err != nil {
			failed = err
		}
	}
	if fenced != nil {
		return fenced
	}
	return failed
}

func (l *Loop) forget(lease *loopLease) {
	l.leases = slices.DeleteFunc(l.leases, func(other *loopLease) bool { return other == lease })
}

func (l *Loop) lose(lease *loopLease, cause api.Refusal) {
	l.forget(lease)
	for _, name := range lease.grant.Resources {
		refusal := api.Refusal{Reason: api.ReasonUnread, Resource: name, Token: lease.grant.Token}
		if name == cause.Resource {
			refusal.CurrentToken, refusal.CurrentHolder = cause.CurrentToken, cause.CurrentHolder
		}
		l.unread = append(l.unread, refusal)
	}
}

func (lease *loopLease) covers(r api.Resource) bool {
	return slices.ContainsFunc(lease.grant.Resources, func(name string) bool { return granted(name).Covers(r) })
}

func (lease *loopLease) overlaps(r api.Resource) bool {
	return slices.ContainsFunc(lease.grant.Resources, func(name string) bool { return granted(name).Overlaps(r) })
}

// granted parses a name that the service has accepted.
func granted(name string) api.Resource {
	resource, _ := api.ParseResource(name)
	return resource
}

func parseResources(names []string) ([]api.Resource, error) {
	resources := make([]api.Resource, len(names))
	for i, name := range names {
		var err error
		if resources[i], err = api.ParseResource(name); err != nil {
			return nil, api.Invalidf("resource", "%v", err)
		}
	}
	return resources, nil
}
