package service

import (
	"context"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

const (
	// probeEvery is how often the store's health and clock are read, and
	// listEvery its namespaces, unless there is a hint of a new one.
	probeEvery = 500 * time.Millisecond
	listEvery  = 10 * time.Second
	// maxDrift is how far the store's clock may move against this server's before
	// the times of the sweeps are worked out again.
	maxDrift = 50 * time.Millisecond
)

// watchStore reports the store's health, and finds the namespaces that other
// servers, or this one before a restart, have made.
func (s *Service) watchStore() {
	var clock storeClock
	var listed time.Time
	for wasUp := true; s.running.Err() == nil; pause(s.running, probeEvery, nil) {
		ctx, cancel := context.WithTimeout(s.running, storeTimeout)
		err := s.store.Ready(ctx)
		// A store that is full still has leases to sweep.
		if (s.unlisted.Swap(false) || time.Since(listed) > listEvery) && s.watchNamespaces(ctx) {
			listed = time.Now()
		}
		if clock.jumped(ctx, s.store) {
			s.sweepAll()
		}
		cancel()
		up := 0.0
		switch {
		case err == nil:
			if up = 1; !wasUp {
				s.log.Info("the store is usable again")
				s.sweepAll()
			}
		case wasUp && s.running.Err() == nil:
			s.log.Error("the store cannot be used; callers get UNAVAILABLE", "error", err)
		}
		wasUp = err == nil
		s.metrics.StoreUp.Set(up)
		s.metrics.StoreWarnings.Set(float64(len(s.store.Describe().Warnings)))
	}
}

func (s *Service) watchNamespaces(ctx context.Context) (ok bool) {
	namespaces, err := s.store.Namespaces(ctx)
	for _, namespace := range namespaces {
		s.watch(namespace)
	}
	if err != nil {
		s.unlisted.Store(true)
	}
	return err == nil
}

func (s *Service) sweepAll() {
	s.unlisted.Store(true)
	for _, w := range s.watches.Range {
		w.(*watch).sweepWithin(0)
	}
}

// storeClock brackets the moment, on this server's steady clock, at which the
// store's clock showed a time.
type storeClock struct {
	showed          int64
	asked, answered time.Time
}

// jumped reports whether the store's clock has been set, or has drifted, since
// it last did.
func (c *storeClock) jumped(ctx context.Context, st store.Store) bool {
	asked := time.Now()
	result, err := st.Do(ctx, store.Request{Namespace: api.DefaultNamespace, Op: &lease.Events{Limit: 1, After: int64(api.MaxToken)}})
	if err != nil {
		return false
	}
	answered, passed := time.Now(), time.Duration(result.Now-c.showed)*time.Millisecond
	if c.showed != 0 && passed >= asked.Sub(c.answered)-maxDrift && passed <= answered.Sub(c.asked)+maxDrift {
		return false
	}
	*c = storeClock{result.Now, asked, answered}
	return true
}

// followHints acts on what other servers did.
func (s *Service) followHints() {
	for hints := s.store.Hints(s.running, s.id); ; {
		select {
		case hint := <-hints:
			switch known, ok := s.watches.Load(hint.Changed); {
			case hint.Woken != "":
				s.wake(hint.Woken)
			case hint.Changed == "":
				s.sweepAll()
			case ok:
				known.(*watch).sweepWithin(sweepAfter)
			default:
				// It may be another service's, in another database of the same Redis.
				s.unlisted.Store(true)
			}
		case <-s.running.Done():
			return
		}
	}
}
