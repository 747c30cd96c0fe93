// Package redis is the store for a team: any number of servers share one Redis,
// Sentinel group or Cluster. One Lua script applies the operations that are
// waiting for a namespace. It is made of a file for each operation in lua/ops,
// and the rule book's twin in lua/rules.
package redis

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

// Config is what only this store takes.
type Config struct {
	// URL is read as newClient describes.
	URL string
	// CAFile, CertFile and KeyFile are PEM files for a rediss URL.
	CAFile, CertFile, KeyFile string
	// Replicas is how many must have an operation before it is answered.
	Replicas int
	// Pause is how long grants wait after a break in Redis's history. They are
	// then refused while Redis's clock is behind ours by more than MaxSkew.
	Pause, MaxSkew time.Duration
}

// Store is a store.Store on Redis.
type Store struct {
	cfg    Config
	opts   store.Options
	client goredis.UniversalClient

	// namespaces maps a name to its *namespace.
	namespaces sync.Map
	// verdict is what the last look at Redis's settings found.
	verdict atomic.Pointer[verdict]
	stop    context.CancelFunc
	stopped chan struct{}
}

// Open connects to Redis. It fails if Redis refuses the credentials or is set
// up to lose leases. If Redis is only out of reach, requests fail until it is up.
func Open(ctx context.Context, cfg Config, opts store.Options) (*Store, error) {
	client, err := newClient(cfg)
	if err != nil {
		return nil, api.Invalidf("redis", "%v", err)
	}
	s := &Store{cfg: cfg, opts: opts, client: client, stopped: make(chan struct{})}
	if v := s.inspect(ctx); v.unfit {
		return nil, errors.Join(v.err, client.Close())
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.keepInspecting(ctx)
	return s, nil
}

// Do implements store.Store. It waits out the pause after a break.
func (s *Store) Do(ctx context.Context, req store.Request) (lease.Result, error) {
	if err := s.verdict.Load().err; err != nil {
		return lease.Result{}, err
	}
	ns, err := s.namespace(ctx, req)
	if err != nil {
		return lease.Result{}, err
	}
	// A paused attempt may still have recorded a loss of data.
	var appended []*lease.Event
	for {
		result, err := persist(ctx, func() (lease.Result, error) { return s.attempt(ctx, ns, req) })
		if err != nil {
			return lease.Result{}, err
		}
		switch result.Outcome {
		case clockBehind:
			return lease.Result{}, fmt.Errorf("after a break in its history, Redis's clock is more than %s behind this server's, so a token might repeat; set the clocks", s.cfg.MaxSkew)
		case paused:
			appended = append(appended, result.Appended...)
			if !sleep(ctx) {
				return lease.Result{}, errors.New("grants are paused for a moment after a break in Redis's history")
			}
		default:
			if appended != nil {
				result.Appended = append(appended, result.Appended...)
			}
			return result, nil
		}
	}
}

// Wakes implements store.Store.
func (s *Store) Wakes(ctx context.Context, server string) <-chan string {
	secrets := make(chan string)
	go func() {
		subscription := s.client.Subscribe(ctx, "leasefence:wake:"+server)
		defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
		for message := range subscription.Channel() {
			select {
			case secrets <- message.Payload:
			case <-ctx.Done():
			}
		}
	}()
	return secrets
}

// Ready implements store.Store.
func (s *Store) Ready(ctx context.Context) error {
	if err := s.verdict.Load().err; err != nil {
		return err
	}
	_, err := persist(ctx, func() (any, error) { return s.eval(ctx, readyScript, []string{registryKey}) })
	return err
}

// Describe implements store.Store.
func (s *Store) Describe() store.Description {
	return store.Description{Kind: "redis", Warnings: s.verdict.Load().warnings}
}

// Close implements store.Store.
func (s *Store) Close() error {
	s.stop()
	err := s.client.Close()
	<-s.stopped
	return err
}
