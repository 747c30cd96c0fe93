package service

import (
	"context"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

const (
	// sweepAfter is how soon a namespace is swept after any server has changed it.
	// An idle one is swept when something is due, or else after sweepAtLatest, in
	// case a hint was lost.
	sweepAfter    = store.HintEvery + 100*time.Millisecond
	sweepAtLatest = 5 * time.Minute
	// maxSweeps bounds the sweeps under way, so that a thousand that are due
	// together do not all get ahead of a request.
	maxSweeps = 2
)

// watch follows one namespace, for its sweeper and its streams.
type watch struct {
	// sooner tells the sweeper that due has moved.
	sooner chan struct{}

	mu        sync.Mutex
	due       time.Time
	lastEvent int64
	// news is closed at the next event. It is nil while nobody is waiting.
	news chan struct{}
}

// watch returns a namespace's watch, and starts its sweeper on first use.
func (s *Service) watch(namespace string) *watch {
	known, ok := s.watches.Load(namespace)
	if !ok {
		if known, ok = s.watches.LoadOrStore(namespace, &watch{sooner: make(chan struct{}, 1)}); !ok {
			s.spawn(func() { s.sweep(namespace, known.(*watch)) })
		}
	}
	return known.(*watch)
}

func (w *watch) observe(op lease.Op, result *lease.Result) {
	left := sweepAtLatest.Milliseconds()
	switch op.(type) {
	case *lease.Acquire, *lease.Renew, *lease.Claim, *lease.Leave:
		left = sweepAfter.Milliseconds()
		if l := result.Lease; l != nil && l.State == api.StateHeld {
			left = min(left, l.ExpiresAt-result.Now)
		}
	default:
		if len(result.Appended) > 0 {
			left = sweepAfter.Milliseconds()
		}
	}
	for _, h := range result.HandOffs {
		left = min(left, h.Lease.ExpiresAt-result.Now)
	}
	if result.SweepAt != 0 {
		left = min(left, result.SweepAt-result.Now)
	}
	w.sweepWithin(time.Duration(left) * time.Millisecond)

	w.mu.Lock()
	defer w.mu.Unlock()
	if result.Header.LastEvent > w.lastEvent {
		w.lastEvent = result.Header.LastEvent
		if w.news != nil {
			close(w.news)
			w.news = nil
		}
	}
}

func (w *watch) sweepWithin(d time.Duration) {
	due := time.Now().Add(d)
	w.mu.Lock()
	defer w.mu.Unlock()
	if due.Before(w.due) {
		w.due = due
		offer(w.sooner, struct{}{})
	}
}

// takeDue returns how long it is until the next sweep. If that is due, it starts
// the wait for the one after.
func (w *watch) takeDue() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := time.Until(w.due)
	if left <= 0 {
		w.due = time.Now().Add(sweepAtLatest)
	}
	return left
}

// news returns a channel that is closed at a namespace's next event, or nil if
// the namespace does not exist yet.
func (s *Service) news(namespace string) <-chan struct{} {
	known, ok := s.watches.Load(namespace)
	if !ok {
		return nil
	}
	w := known.(*watch)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.news == nil {
		w.news = make(chan struct{})
	}
	return w.news
}

// sweep lapses a namespace's leases at their deadlines. Every server sweeps
// every namespace; the store sees to it that each lapse is recorded once.
func (s *Service) sweep(namespace string, w *watch) {
	// An earlier release let an API key be a namespace, and metrics are public.
	_, secret := api.ParseNamespace(namespace)
	for s.running.Err() == nil {
		if left := w.takeDue(); left > 0 {
			pause(s.running, left, w.sooner)
			continue
		}
		result, err := s.sweepOnce(namespace)
		if err != nil {
			w.sweepWithin(sweepAfter)
		} else if secret == nil {
			s.metrics.Leases.WithLabelValues(namespace).Set(float64(result.Header.Held))
			s.metrics.Shared.WithLabelValues(namespace).Set(float64(result.Header.SharedHeld))
			s.metrics.Waiters.WithLabelValues(namespace).Set(float64(result.Header.Waiting))
		}
	}
}

func (s *Service) sweepOnce(namespace string) (lease.Result, error) {
	select {
	case s.sweeps <- struct{}{}:
	case <-s.running.Done():
		return lease.Result{}, context.Canceled
	}
	// One that is slow, as on a Cluster node that is down, gives up its place.
	free := sync.OnceFunc(func() { <-s.sweeps })
	defer free()
	defer time.AfterFunc(50*time.Millisecond, free).Stop()
	return s.do(s.running, Caller{Namespace: namespace}, &lease.Sweep{})
}
