package service

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

const (
	// sweepEvery bounds how late this server notices what another one did.
	sweepEvery = 500 * time.Millisecond
	// probeEvery is how often the store's health and namespaces are read.
	probeEvery = 500 * time.Millisecond
)

// watch follows one namespace, for its sweeper and its streams.
type watch struct {
	// sooner tells the sweeper that due has moved.
	sooner chan struct{}

	mu sync.Mutex
	// due is the earliest deadline, by the store's clock, that is known of.
	due       int64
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

func (w *watch) observe(result *lease.Result) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := result.Lease; l != nil && l.State == api.StateHeld {
		w.expect(l.ExpiresAt)
	}
	for _, h := range result.HandOffs {
		w.expect(h.Lease.ExpiresAt)
	}
	if result.NextDeadline != 0 {
		w.expect(result.NextDeadline)
	}
	if result.Header.LastEvent > w.lastEvent {
		w.lastEvent = result.Header.LastEvent
		if w.news != nil {
			close(w.news)
			w.news = nil
		}
	}
}

func (w *watch) expect(deadline int64) {
	if deadline < w.due {
		w.due = deadline
		offer(w.sooner, struct{}{})
	}
}

// swapDue sets due to what change makes of it, and returns that.
func (w *watch) swapDue(change func(due int64) int64) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = change(w.due)
	return w.due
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
	for s.running.Err() == nil {
		w.swapDue(func(int64) int64 { return math.MaxInt64 })
		result, err := s.do(s.running, Caller{Namespace: namespace}, &lease.Sweep{})
		if err != nil {
			pause(s.running, sweepEvery, nil)
			continue
		}
		s.metrics.Leases.WithLabelValues(namespace).Set(float64(result.Header.Held))
		s.metrics.Waiters.WithLabelValues(namespace).Set(float64(result.Header.Waiting))
		for answered := time.Now(); !result.More && s.running.Err() == nil; {
			due := w.swapDue(func(due int64) int64 { return min(due, result.Now+sweepEvery.Milliseconds()) })
			left := time.Duration(due-result.Now)*time.Millisecond - time.Since(answered)
			if left <= 0 {
				break
			}
			pause(s.running, left, w.sooner)
		}
	}
}

// watchStore reports the store's health, and finds the namespaces that other
// servers, or this one before a restart, have made.
func (s *Service) watchStore() {
	for wasUp := true; s.running.Err() == nil; pause(s.running, probeEvery, nil) {
		ctx, cancel := context.WithTimeout(s.running, storeTimeout)
		err := s.store.Ready(ctx)
		// A store that is full still has leases to sweep.
		namespaces, _ := s.store.Namespaces(ctx)
		cancel()
		for _, namespace := range namespaces {
			s.watch(namespace)
		}
		up := 0.0
		switch {
		case err == nil:
			if up = 1; !wasUp {
				s.log.Info("the store is usable again")
			}
		case wasUp && s.running.Err() == nil:
			s.log.Error("the store cannot be used; callers get UNAVAILABLE", "error", err)
		}
		wasUp = err == nil
		s.metrics.StoreUp.Set(up)
		s.metrics.StoreWarnings.Set(float64(len(s.store.Describe().Warnings)))
	}
}
