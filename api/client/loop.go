package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/holder/drive"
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

// Loop carries one agent's leases through a harness's tool loop, by the same rules
// as the leasefence command. Heartbeats come from work alone, so the leases lapse
// while the model stalls.
//
// Once a lease is lost, Acquire, Tool, Run and Approve return FENCED until
// ReadState has been called for it. A Loop keeps its leases in memory and is safe
// for concurrent use.
type Loop struct {
	host   drive.Host
	memory drive.Memory
}

// NewLoop returns a loop that holds nothing. It makes no request.
func (c *Client) NewLoop(cfg LoopConfig) (*Loop, error) {
	if cfg.Holder = strings.TrimSpace(cfg.Holder); cfg.Holder == "" {
		return nil, api.Invalidf("holder", "a loop needs the name of its agent")
	}
	l := &Loop{}
	l.host = drive.Host{
		Env: holder.Env{Holder: cfg.Holder}, Service: c, Update: l.memory.Update, Lock: l.memory.Lock,
		Guard: func(ctx context.Context, step holder.Step) (e holder.Event) {
			// The harness shows the model a grant, so there is nothing to read.
			if seal, ok := step.(holder.Seal); ok && cfg.Seal != nil {
				if err := cfg.Seal(ctx, seal.Lease.Grant); err != nil {
					e.Err, e.Resource = fmt.Errorf("%s could not be sealed: %w", seal.Lease.Resources, err), seal.Lease.Resources[0]
				}
			}
			return e
		},
	}
	return l, nil
}

// Acquire takes a lease for the loop's holder, whatever req.Holder says, and
// seals it. If one of the loop's leases covers the request already, it returns
// that one; a request that only overlaps one is INVALID.
func (l *Loop) Acquire(ctx context.Context, req api.AcquireRequest) (api.Grant, error) {
	names := slices.Concat(req.Resources, req.AnyOf)
	if req.Resource != "" {
		names = append([]string{req.Resource}, names...)
	}
	wanted, err := holder.Parse(names...)
	switch {
	case err != nil:
		return api.Grant{}, err
	case len(req.AnyOf) > 0 && len(req.AnyOf) < len(names):
		return api.Grant{}, api.Invalidf("any_of", "it goes in place of resource and resources")
	case req.Mode != "" && req.Mode != api.ModeExclusive && req.Mode != api.ModeShared:
		return api.Grant{}, api.Invalidf("mode", "%.40q is neither exclusive nor shared", req.Mode)
	}
	if err := l.Heartbeat(ctx); err != nil {
		return api.Grant{}, err
	}
	got := l.host.Run(ctx, holder.Acquire{
		Resources: wanted, Any: len(req.AnyOf) > 0, Shared: req.Mode == api.ModeShared, Purpose: req.Purpose, By: holder.ByHolder,
		TTL: time.Duration(req.TTLMs) * time.Millisecond, Wait: time.Duration(req.WaitMs) * time.Millisecond,
		IfLastToken: req.IfLastToken, Key: req.IdempotencyKey, Verbatim: true,
	})
	if got.Err != nil {
		return api.Grant{}, got.Err
	}
	return got.Lease.Grant, nil
}

// Grant returns the loop's grant that covers a resource, for the token and the
// lease id of a write. Ask for it at each write: an approval replaces it.
func (l *Loop) Grant(resource string) (grant api.Grant, held bool) {
	if wanted, err := api.ParseResource(resource); err == nil {
		l.memory.View(func(s *holder.State) {
			if lease, ok := s.Covering(wanted); ok && lease.Ready("") {
				grant, held = lease.Grant, true
			}
		})
	}
	return grant, held
}

// Release ends the leases that overlap the resources, or all if none is named,
// and leaves the note for the next holder. It is HELD while a subprocess of Run
// works under one of them.
func (l *Loop) Release(ctx context.Context, note string, resources ...string) error {
	named, err := holder.Parse(resources...)
	if err != nil {
		return err
	}
	return l.host.Run(ctx, holder.Release{Resources: named, Note: note, Tolerant: true}).Err
}

// Approve asks a person without keeping other agents waiting. It releases the
// leases, calls approve, and whatever the answer acquires them again with
// if_last_token. It returns true only if approve did and nobody else had them; if
// anybody did, the error is FENCED, since what was approved is stale.
//
// Leases that it cannot take back for another cause stay parked until the next
// heartbeat. While a subprocess of Run lives, the leases are kept.
func (l *Loop) Approve(ctx context.Context, approve func(ctx context.Context) (bool, error)) (bool, error) {
	var err error
	if l.memory.View(func(s *holder.State) { err = s.Unread() }); err != nil {
		return false, err
	}
	if err := l.host.Run(ctx, holder.Park{Note: "parked for an approval; the work is not finished"}).Err; err != nil {
		return false, err
	}
	approved, err := approve(ctx)
	err = cmp.Or(l.Heartbeat(ctx), err)
	return approved && err == nil, err
}

// Status asks the service where the loop stands. Put its String in the model's
// context on each turn and after a compaction. It renews nothing, and makes no
// request if the loop holds nothing. An outage is reported in Problem.
func (l *Loop) Status(ctx context.Context) Status {
	found := l.host.Run(ctx, holder.Status{})
	status := Status{
		Holder: l.host.Holder, AsOf: time.Now().UTC(),
		Leases: append([]api.Lease{}, found.Leases...), Parked: found.Parked.Names(), Fenced: found.Lost.Names(),
	}
	for _, lease := range status.Leases {
		status.AsOf = lease.AsOf
	}
	if found.Err != nil {
		status.Problem = found.Err.Error()
	}
	return status
}

// ReadState returns the service's view of a resource, and lifts the FENCED that
// followed its loss. Call it for the model's read_state tool, outside Tool, and
// show the model the resource's own content with it.
func (l *Loop) ReadState(ctx context.Context, resource string) (state api.State, _ error) {
	named, err := holder.Parse(resource)
	if err != nil {
		return state, err
	}
	host := l.host
	host.Guard = func(ctx context.Context, _ holder.Step) (e holder.Event) {
		state, e.Err = host.Service.Changes(ctx, api.StateQuery{Resource: resource})
		return e
	}
	err = host.Run(ctx, holder.ReadState{Resources: named}).Err
	return state, err
}
