package service

import (
	"cmp"
	"context"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

// waiter is a request in the queue, and how news reaches it.
type waiter struct {
	caller  Caller
	terms   lease.Terms
	granted chan api.Grant
	wake    chan struct{}
}

// Acquire grants a lease, waiting in the queue for it if the request allows.
func (s *Service) Acquire(ctx context.Context, caller Caller, req api.AcquireRequest) (api.Grant, error) {
	terms, err := s.terms(caller, req)
	if err != nil {
		return api.Grant{}, err
	}
	if err := s.checkWait(req.WaitMs); err != nil {
		return api.Grant{}, err
	}
	if req.WaitMs > 0 {
		return s.waitFor(ctx, caller, terms, time.Duration(req.WaitMs)*time.Millisecond)
	}
	result, err := s.do(ctx, caller, &lease.Acquire{Terms: terms})
	if err != nil {
		return api.Grant{}, err
	}
	return granted(caller, &result)
}

func granted(caller Caller, result *lease.Result) (api.Grant, error) {
	if err := refusal(caller, result); err != nil {
		return api.Grant{}, err
	}
	return grantView(caller.Namespace, result.Lease, result.Leases, result.Now), nil
}

func (s *Service) waitFor(ctx context.Context, caller Caller, terms lease.Terms, wait time.Duration) (api.Grant, error) {
	w := &waiter{caller: caller, terms: terms, granted: make(chan api.Grant, 1), wake: make(chan struct{}, 1)}
	s.waiters.Store(terms.Secret, w)
	defer s.waiters.Delete(terms.Secret)

	// There is no hurry for what can only take or keep a place in the queue.
	unhurried := s.crowd.count(w, 1) > 1 && !terms.Shared && !terms.Pool
	defer s.crowd.count(w, -1)

	for giveUp := time.Now().Add(wait); ; {
		left := time.Until(giveUp)
		result, err := s.send(ctx, store.Request{
			Namespace: caller.Namespace, Key: caller.Key, Op: &lease.Acquire{Terms: terms, Wait: left > 0}, Unhurried: unhurried,
		})
		if err != nil {
			// The store is in trouble, so the caller is not kept for this.
			s.spawn(func() { s.leave(caller, terms) })
			return api.Grant{}, err
		}
		if result.Outcome != lease.Waiting && ctx.Err() == nil {
			return granted(caller, &result)
		}
		var grant api.Grant
		select {
		case grant = <-w.granted:
		case <-w.wake:
			unhurried = false
		case <-time.After(min(time.Until(giveUp), s.rest(w, result.Ticket))):
			unhurried = true
		case <-ctx.Done():
		case <-s.draining.Done():
			err = errStopping()
		}
		if err := cmp.Or(err, ctx.Err(), caller.denied()); err != nil {
			s.leave(caller, terms)
			return api.Grant{}, err
		}
		if grant.Token != 0 {
			return grant, nil
		}
	}
}

// leave gives up a place in the queue, or a grant that nobody will hear of. If the
// store fails, the place or the lease times out instead.
func (s *Service) leave(caller Caller, terms lease.Terms) {
	if _, err := s.do(s.running, caller, &lease.Leave{Terms: terms}); err != nil {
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
			s.leave(Caller{Namespace: namespace}, lease.Terms{Secret: h.Lease.Secret, Resources: h.Lease.Resources, Idempotency: h.Lease.Idempotency})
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

// offer sends unless the channel is full.
func offer[T any](ch chan T, value T) {
	select {
	case ch <- value:
	default:
	}
}
