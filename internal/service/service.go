// Package service is what lies between a request and the store: it validates,
// waits in the queue, sweeps, and pages through history. It knows nothing of HTTP or
// of which store it has. Every error that it returns to a caller who is still
// there is an *api.Error.
package service

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/metrics"
	"github.com/leasefence/leasefence/internal/service/store"
)

// storeTimeout is how long a caller waits for the store before UNAVAILABLE.
const storeTimeout = 3 * time.Second

// Limits bound what one request may ask for.
type Limits struct {
	DefaultTTL, MinTTL, MaxTTL time.Duration
	MaxWait                    time.Duration
	MaxResources               int
}

// Service is one server's side of the leases. It keeps nothing that matters:
// any number of them can share a store.
type Service struct {
	store   store.Store
	limits  Limits
	metrics *metrics.Metrics
	log     *slog.Logger
	// id tells this server's waiters from those of others.
	id string

	// watches maps a namespace to its *watch, and waiters a secret to its *waiter.
	watches, waiters sync.Map
	crowd            crowd
	// sweeps has a place for each sweep under way.
	sweeps chan struct{}
	// unlisted is set if the store may have a namespace that is not watched.
	unlisted atomic.Bool
	stories  stories
	deadline atomic.Pointer[deadline]

	// draining ends when the service starts to stop, and running when it has.
	draining, running context.Context
	drain, stop       context.CancelFunc
	// mu orders the start of background work before the wait for it.
	mu         sync.Mutex
	background sync.WaitGroup
}

// New starts a service. The store stays the caller's to close.
func New(st store.Store, limits Limits, m *metrics.Metrics, log *slog.Logger) *Service {
	s := &Service{store: st, limits: limits, metrics: m, log: log, id: rand.Text()[:12], sweeps: make(chan struct{}, maxSweeps)}
	s.crowd.firsts, s.crowd.resting = map[wanted]int{}, map[string]map[*waiter]lease.Place{}
	s.running, s.stop = context.WithCancel(context.Background())
	s.draining, s.drain = context.WithCancel(s.running)
	m.Restored(st.Describe().Restored)
	s.watch(api.DefaultNamespace)
	s.spawn(s.watchStore)
	s.spawn(s.followHints)
	return s
}

// Drain answers the waiters and ends the streams, so that requests can finish.
func (s *Service) Drain() { s.drain() }

// Close stops the background work.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.background.Wait()
}

func (s *Service) spawn(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running.Err() == nil {
		s.background.Go(work)
	}
}

// Ready describes the store, or is UNAVAILABLE if no grant could be made now.
func (s *Service) Ready(ctx context.Context) (store.Description, error) {
	if s.draining.Err() != nil {
		return store.Description{}, errStopping()
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := s.store.Ready(ctx); err != nil {
		return store.Description{}, storeError(err)
	}
	return s.store.Describe(), nil
}

func (s *Service) do(ctx context.Context, caller Caller, op lease.Op) (lease.Result, error) {
	return s.send(ctx, store.Request{Namespace: caller.Namespace, Key: caller.Key, Op: op})
}

// send runs a request and acts on its side effects. It sees the operation
// through even if the caller goes, since it may hand a lease to someone else.
func (s *Service) send(ctx context.Context, req store.Request) (lease.Result, error) {
	req.Server = s.id
	for {
		began := time.Now()
		result, err := s.store.Do(s.deadlineFrom(began), req)
		if err != nil {
			if !errors.Is(err, store.ErrTooManyNamespaces) {
				s.metrics.StoreErrors.Inc()
			}
			return result, storeError(err)
		}
		s.metrics.Store.WithLabelValues(req.Op.Name()).Observe(time.Since(began).Seconds())
		if req.Creates() || result.Header.LastEvent != 0 {
			s.watch(req.Namespace).observe(req.Op, &result)
		}
		s.metrics.Refusal(req.Op, &result)
		for _, e := range result.Appended {
			s.metrics.Event(e)
			s.logEvent(req.Namespace, e)
		}
		s.tellWaiters(req.Namespace, &result)
		if result.Outcome != lease.Again {
			return result, nil
		}
		if err := ctx.Err(); err != nil {
			return result, err
		}
	}
}

// deadline is the context of the operations that began at about one time. Its own
// timer ends it, so nobody calls cancel.
type deadline struct {
	ctx    context.Context
	cancel context.CancelFunc
	// shared is when operations stop taking it.
	shared time.Time
}

// deadlineFrom ends storeTimeout after now, or a moment later, so that operations need
// not have a timer each.
func (s *Service) deadlineFrom(now time.Time) context.Context {
	d := s.deadline.Load()
	if d == nil || now.After(d.shared) {
		d = &deadline{shared: now.Add(storeTimeout / 100)}
		d.ctx, d.cancel = context.WithDeadline(context.Background(), d.shared.Add(storeTimeout))
		s.deadline.Store(d)
	}
	return d.ctx
}

// decide is do, with any refusal as an error.
func (s *Service) decide(ctx context.Context, caller Caller, op lease.Op) (lease.Result, error) {
	result, err := s.do(ctx, caller, op)
	if err != nil {
		return result, err
	}
	return result, refusal(caller, &result)
}

// logEvent logs what an operator may be asked about, and the rest for debugging.
func (s *Service) logEvent(namespace string, e *lease.Event) {
	level := slog.LevelDebug
	switch {
	case e.Type == api.EventReset && len(e.Resources) == 0:
		level = slog.LevelError
	case e.Type == api.EventFenced, e.Type == api.EventRevoke, e.Type == api.EventFloor:
		level = slog.LevelInfo
	}
	if !s.log.Enabled(s.running, level) {
		return
	}
	// The detail is left out: it is the caller's text, and may hold anything.
	const logged = 4
	attrs := []any{"namespace", namespace, "resources", names(e.Resources[:min(len(e.Resources), logged)]), "holder", e.Holder, "token", int64(e.Token)}
	if len(e.Resources) > logged {
		attrs = append(attrs, "more_resources", len(e.Resources)-logged)
	}
	if e.Count > 1 {
		attrs = append(attrs, "count", e.Count)
	}
	if e.Reason != "" {
		attrs = append(attrs, "reason", e.Reason)
	}
	if e.Key != "" {
		attrs = append(attrs, "key", e.Key)
	}
	s.log.Log(s.running, level, string(e.Type), attrs...)
}
