package redis

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

// call is a request on its way to Redis. done is closed once it has its result or its error.
type call struct {
	ctx    context.Context
	req    store.Request
	result lease.Result
	err    error
	done   chan struct{}
}

// linger is how long an unhurried call waits for company.
const linger = 5 * time.Millisecond

// attempt applies a request at most once. Its caller sends the group if it can,
// which spares a lone request two changes of goroutine.
func (s *Store) attempt(ctx context.Context, req store.Request) (lease.Result, error) {
	ns, err := s.namespace(ctx, req)
	if err != nil {
		return lease.Result{}, err
	}
	c := &call{ctx: ctx, req: req, done: make(chan struct{})}
	ns.outbox.join(c)
	if req.Unhurried {
		select {
		case <-c.done:
			return c.result, c.err
		case <-time.After(linger):
		}
	}
	if group := ns.outbox.hurry(); len(group) > 0 {
		if group = s.answer(ctx, ns, group); len(group) > 0 {
			go s.drain(ns, group)
		}
	}
	select {
	case <-c.done:
		return c.result, c.err
	case <-ctx.Done():
		return lease.Result{}, fmt.Errorf("redis: no answer in time: %w", ctx.Err())
	}
}

func (s *Store) drain(ns *namespace, group []*call) {
	for len(group) > 0 {
		group = s.answer(context.Background(), ns, group)
	}
}

// answer applies a group, tells its callers, and returns the sender's next.
func (s *Store) answer(ctx context.Context, ns *namespace, group []*call) []*call {
	s.apply(ctx, ns, group)
	for _, c := range group {
		close(c.done)
	}
	if len(group) > 2 {
		// The requests that are ready to run get to share the next script.
		runtime.Gosched()
	}
	return ns.outbox.next()
}

// apply gives each call of a group its result or its error.
func (s *Store) apply(ctx context.Context, ns *namespace, group []*call) {
	script := applyWhenFullScript
	if slices.ContainsFunc(group, needsRoom) {
		script = applyScript
	}
	env := &environment{store: s, seen: ns.sight(), creates: slices.ContainsFunc(group, func(c *call) bool { return c.req.Creates() })}
	args := append(make([]any, 0, 1+len(group)), env)
	for _, c := range group {
		args = append(args, encodeRequest(c.req))
	}
	reply, err := s.eval(ctx, script(), ns.keys, args...)
	var reached sight
	if err == nil {
		reached, err = decodeReply(group, reply)
	}
	if err == nil {
		reached.origin = env.origin.id
		err = ns.witness(env.seen, reached)
	}
	if err == nil && env.seen.epoch == 0 && reached.epoch != 0 {
		// It exists, so what this server has seen of it is worth keeping.
		s.namespaces.LoadOrStore(ns.name, ns)
	}
	for _, c := range group {
		c.err = err
	}
	if i := slices.IndexFunc(group, func(c *call) bool { return c.result.Outcome == postponed }); err == nil && i > 0 {
		s.apply(ctx, ns, group[i:])
	}
	// A full Redis refuses a script before it starts, and would take part of this one.
	if err != nil && refusedWith(err, "OOM") {
		if rest := slices.DeleteFunc(slices.Clone(group), needsRoom); len(rest) > 0 && len(rest) < len(group) {
			s.apply(ctx, ns, rest)
		}
	}
}

func needsRoom(c *call) bool { return !traitsOf(c.req.Op).whenFull }
