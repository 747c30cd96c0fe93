package service

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/leasefence/leasefence/internal/service/lease"
)

const (
	// retryEvery is how often a waiter asks again, or has its place kept for it. That
	// is well within lease.AliveFor, and makes up for a wake that was lost.
	retryEvery = time.Second
	// Once this server's waiters want more than smallCrowd resources in all, they
	// share that many retries a second, though each asks at least every retryAtLatest.
	smallCrowd    = 128
	retryAtLatest = time.Minute
	// stayBatch bounds the resources of the waiters in one lease.Stay.
	stayBatch = 32
)

// crowd is this server's waiting requests, taken together.
type crowd struct {
	mu sync.Mutex
	// resources counts all that they want, and firsts the first that each wants.
	resources int
	firsts    map[wanted]int
	// resting has, by namespace, those whose places are being kept for them.
	resting map[string]map[*waiter]lease.Place
}

type wanted struct{ namespace, resource string }

// count takes a waiter in or out, and returns how many want its first resource.
func (c *crowd) count(w *waiter, n int) int {
	at := wanted{w.caller.Namespace, w.terms.Resources[0].Key}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resources += n * len(w.terms.Resources)
	delete(c.resting[at.namespace], w)
	if c.firsts[at] += n; c.firsts[at] == 0 {
		delete(c.firsts, at)
	}
	return c.firsts[at]
}

// rest returns how long a waiter goes without asking, and has its place kept meanwhile.
func (s *Service) rest(w *waiter, ticket int64) time.Duration {
	c, namespace := &s.crowd, w.caller.Namespace
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resources <= smallCrowd {
		delete(c.resting[namespace], w)
		return retryEvery
	}
	if c.resting[namespace] == nil {
		c.resting[namespace] = map[*waiter]lease.Place{}
		s.spawn(func() { s.keepPlaces(namespace) })
	}
	c.resting[namespace][w] = lease.Place{Ticket: ticket, Secret: w.terms.Secret}
	longest := min(2*retryEvery*time.Duration(c.resources)/smallCrowd, retryAtLatest)
	return retryEvery + rand.N(longest-retryEvery)
}

// keepPlaces runs for as long as a namespace has resting waiters.
func (s *Service) keepPlaces(namespace string) {
	for ticks := time.Tick(retryEvery); ; {
		select {
		case <-ticks:
		case <-s.running.Done():
			return
		}
		s.crowd.mu.Lock()
		resting := maps.Clone(s.crowd.resting[namespace])
		if len(resting) == 0 {
			delete(s.crowd.resting, namespace)
		}
		s.crowd.mu.Unlock()
		if len(resting) == 0 {
			return
		}
		if err := s.stay(namespace, resting); err != nil {
			// Each finds out for itself whether the store is down.
			for w := range resting {
				offer(w.wake, struct{}{})
			}
		}
	}
}

func (s *Service) stay(namespace string, resting map[*waiter]lease.Place) error {
	for waiters := slices.Collect(maps.Keys(resting)); len(waiters) > 0; {
		var op lease.Stay
		for size := 0; size < stayBatch && len(waiters) > 0; waiters = waiters[1:] {
			w := waiters[0]
			if w.caller.denied() != nil {
				offer(w.wake, struct{}{})
			}
			op.Places, size = append(op.Places, resting[w]), size+len(w.terms.Resources)
		}
		if _, err := s.do(s.running, Caller{Namespace: namespace}, &op); err != nil {
			return err
		}
	}
	return nil
}
