package redis

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/leasefence/leasefence/internal/lease"
	"github.com/leasefence/leasefence/internal/store"
)

const sendersPerLine = 2

const maxGroup = 64

// line holds the operations that arrive while a namespace's scripts are under
// way. They go as one group, which shares a round trip, an fsync, and the
// reading and writing of the records that its operations have in common.
type line struct {
	mu      sync.Mutex
	waiting []*call
	senders int
}

type call struct {
	ctx    context.Context
	req    store.Request
	result lease.Result
	err    error
	done   chan struct{}
}

// attempt applies a request at most once.
func (s *Store) attempt(ctx context.Context, ns *namespace, req store.Request) (lease.Result, error) {
	c := &call{ctx: ctx, req: req}
	if ns.line.join(c) {
		select {
		case <-c.done:
			return c.result, c.err
		case <-ctx.Done():
			return lease.Result{}, fmt.Errorf("redis: no answer in time: %w", ctx.Err())
		}
	}
	s.apply(ctx, ns, []*call{c})
	if group := ns.line.take(); len(group) > 0 {
		go s.drain(ns, group)
	}
	return c.result, c.err
}

func (s *Store) drain(ns *namespace, group []*call) {
	for ; len(group) > 0; group = ns.line.take() {
		s.apply(context.Background(), ns, group)
		for _, c := range group {
			close(c.done)
		}
	}
}

// apply gives each call of a group its result or its error.
func (s *Store) apply(ctx context.Context, ns *namespace, group []*call) {
	script := applyWhenFullScript
	if slices.ContainsFunc(group, needsRoom) {
		script = applyScript
	}
	seen := ns.sight()
	args := make([]any, 1, 1+len(group))
	args[0] = s.encodeEnv(slices.ContainsFunc(group, func(c *call) bool { return c.req.Creates() }), seen)
	for _, c := range group {
		args = append(args, encodeRequest(c.req))
	}
	reply, err := s.eval(ctx, script, ns.keys, args...)
	if err == nil {
		packed, _ := reply.(string)
		var reached sight
		if reached, err = decodeReply(group, []byte(packed)); err == nil {
			err = ns.witness(seen, reached)
		}
	}
	for _, c := range group {
		c.err = err
	}
	// A full Redis refuses a script before it starts, and would take part of this one.
	if err != nil && refusedWith(err, "OOM") {
		if rest := slices.DeleteFunc(slices.Clone(group), needsRoom); len(rest) > 0 && len(rest) < len(group) {
			s.apply(ctx, ns, rest)
		}
	}
}

// needsRoom is false for the operations that only read or free, which may run on
// a Redis that is out of memory.
func needsRoom(c *call) bool {
	switch c.req.Op.(type) {
	case *lease.Release, *lease.Leave, *lease.Revoke, *lease.Break, *lease.Sweep, *lease.List, *lease.State, *lease.Events:
		return false
	}
	return true
}

// join puts a call in line, unless there is room for its caller as a sender.
func (l *line) join(c *call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.senders < sendersPerLine {
		l.senders++
		return false
	}
	c.done = make(chan struct{})
	l.waiting = append(l.waiting, c)
	return true
}

// take returns a sender's next group. If there is none, the sender has retired.
func (l *line) take() []*call {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(c *call) bool { return c.ctx.Err() != nil })
	n := min(len(l.waiting), maxGroup)
	if n == 0 {
		l.senders--
	}
	group := l.waiting[:n:n]
	l.waiting = l.waiting[n:]
	return group
}
