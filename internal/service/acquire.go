package service

import (
	"context"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

// askEvery is how often a waiter asks again. That keeps its place, well within
// lease.AliveFor, and makes up for a wake that was lost.
const askEvery = time.Second

// waiter is how news reaches a request that is waiting in line.
type waiter struct {
	granted chan api.Grant
	wake    chan struct{}
}

// crowds counts this server's waiting requests by the first resource they want.
type crowds struct {
	mu    sync.Mutex
	sizes map[place]int
}

type place struct{ namespace, resource string }

// add changes a count, and returns it.
func (c *crowds) add(at place, n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sizes[at] += n; c.sizes[at] == 0 {
		delete(c.sizes, at)
	}
	return c.sizes[at]
}

// Acquire grants a lease, waiting in line for it if the request allows.
func (s *Service) Acquire(ctx context.Context, caller Caller, req api.AcquireRequest) (api.Grant, error) {
	ask, err := s.ask(caller, req)
	if err != nil {
		return api.Grant{}, err
	}
	if err := within("wait_ms", req.WaitMs, 0, s.limits.MaxWait); err != nil {
		return api.Grant{}, err
	}
	if req.WaitMs > 0 {
		return s.waitFor(ctx, caller, ask, time.Duration(req.WaitMs)*time.Millisecond)
	}
	result, err := s.do(ctx, caller, &lease.Acquire{Ask: ask})
	if err != nil {
		return api.Grant{}, err
	}
	return granted(caller, &result)
}

func granted(caller Caller, result *lease.Result) (api.Grant, error) {
	if err := refusal(result); err != nil {
		return api.Grant{}, err
	}
	return grantView(caller.Namespace, result.Lease, result.Leases, result.Now), nil
}

func (s *Service) waitFor(ctx context.Context, caller Caller, ask lease.Ask, wait time.Duration) (api.Grant, error) {
	w := &waiter{granted: make(chan api.Grant, 1), wake: make(chan struct{}, 1)}
	s.waiters.Store(ask.Secret, w)
	defer s.waiters.Delete(ask.Secret)

	// There is no hurry for what can only take or keep a place in line.
	wanted := place{caller.Namespace, ask.Resources[0].Key}
	unhurried := s.crowds.add(wanted, 1) > 1
	defer s.crowds.add(wanted, -1)

	for giveUp := time.Now().Add(wait); ; {
		left := time.Until(giveUp)
		result, err := s.send(ctx, store.Request{
			Namespace: caller.Namespace, Key: caller.Key, Op: &lease.Acquire{Ask: ask, Wait: left > 0}, Unhurried: unhurried,
		})
		if err != nil {
			// The store is in trouble, so the caller is not kept for this.
			s.spawn(func() { s.leave(caller, ask) })
			return api.Grant{}, err
		}
		if result.Outcome != lease.Waiting && ctx.Err() == nil {
			return granted(caller, &result)
		}
		select {
		case grant := <-w.granted:
			if ctx.Err() == nil {
				return grant, nil
			}
		case <-w.wake:
			unhurried = false
		case <-time.After(min(left, askEvery)):
			unhurried = true
		case <-ctx.Done():
		case <-s.draining.Done():
			s.leave(caller, ask)
			return api.Grant{}, errStopping()
		}
		if err := ctx.Err(); err != nil {
			s.leave(caller, ask)
			return api.Grant{}, err
		}
	}
}

// leave gives up a place in line, or a grant that nobody will hear of. If the
// store fails, the place or the lease times out instead.
func (s *Service) leave(caller Caller, ask lease.Ask) {
	if _, err := s.do(s.running, caller, &lease.Leave{Ask: ask}); err != nil {
		s.log.Debug("could not withdraw a waiter", "error", err)
	}
}

// tellWaiters passes on an operation's hand-offs and wakes.
func (s *Service) tellWaiters(namespace string, result *lease.Result) {
	for _, h := range result.HandOffs {
		if w, ok := s.waiters.Load(h.Lease.Secret); ok {
			offer(w.(*waiter).granted, grantView(namespace, h.Lease, h.Previous, result.Now))
			continue
		}
		s.spawn(func() {
			s.leave(Caller{Namespace: namespace}, lease.Ask{Secret: h.Lease.Secret, Resources: h.Lease.Resources})
		})
	}
	for _, wake := range result.Wakes {
		s.wake(wake.Secret)
	}
}

func (s *Service) wake(secret string) {
	if w, ok := s.waiters.Load(secret); ok {
		offer(w.(*waiter).wake, struct{}{})
	}
}

func (s *Service) passOnWakes() {
	for secrets := s.store.Wakes(s.running, s.id); ; {
		select {
		case secret := <-secrets:
			s.wake(secret)
		case <-s.running.Done():
			return
		}
	}
}

// offer sends unless the channel is full.
func offer[T any](ch chan T, value T) {
	select {
	case ch <- value:
	default:
	}
}
