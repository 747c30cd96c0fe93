// Package redis is the store for a team: any number of servers share one Redis,
// Sentinel group or Cluster. One Lua script applies the operations that are
// waiting for a namespace. It is made of a file for each operation in lua/ops,
// and the rule book's twin in lua/rules.
//
// The key leasefence:namespaces is the set of namespaces. Each has leasefence:{NAMESPACE}:records
// (the counter, format, leases and waiters), :events, and the indexes :live and :history, on one
// Cluster node. The key leasefence:replicated marks a primary that has had a replica.
//
// Where it may, the store loads the rules as a library of Redis Functions, leasefence_HASH, which
// caches about 256 KiB of records. Deleting the library loses nothing.
package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	// Replicas is how many must have an operation before it is answered, or AutoReplicas.
	Replicas int
	// Pause is how long grants wait after a restart, failover or loss of data. They are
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
	// origins maps each node's client to its *originWatch.
	origins sync.Map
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
	if cluster, ok := client.(*goredis.ClusterClient); ok {
		cluster.OnNewNode(s.watchOrigin)
	} else {
		s.watchOrigin(client.(*goredis.Client))
	}
	if v := s.inspect(ctx); v.unfit {
		return nil, errors.Join(v.err, client.Close())
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.keepInspecting(ctx)
	return s, nil
}

// Do implements store.Store. It waits out the pause after an interruption. After an error it tries
// again only if the script certainly has not run, so that no operation is applied twice.
func (s *Store) Do(ctx context.Context, req store.Request) (lease.Result, error) {
	if err := s.verdict.Load().err; err != nil {
		return lease.Result{}, err
	}
	// A paused attempt may still have recorded a loss of data.
	var appended []*lease.Event
	for {
		result, err := s.attempt(ctx, req)
		switch {
		case err != nil && !neverRan(err):
			return lease.Result{}, err
		case result.Outcome == clockBehind:
			return lease.Result{}, fmt.Errorf("after a restart, failover or loss of data, Redis's clock is more than %s "+
				"behind this server's, so a token might repeat; set the clocks", s.cfg.MaxSkew)
		case result.Outcome == paused:
			appended = append(appended, result.Appended...)
			err = errors.New("grants are paused for a moment after Redis restarted, failed over or lost data")
		case err == nil:
			result.Appended = slices.Insert(result.Appended, 0, appended...)
			return result, nil
		}
		// Gap is what is left of a pause. A thousand namespaces that polled meanwhile would swamp Redis.
		select {
		case <-time.After(max(time.Duration(result.Gap)*time.Millisecond, retryAfter)):
		case <-ctx.Done():
			return lease.Result{}, err
		}
	}
}

const retryAfter = 50 * time.Millisecond

// changedChannel carries the key of a namespace's records when it is written to.
const changedChannel = "leasefence:changed"

// Hints implements store.Store.
func (s *Store) Hints(ctx context.Context, server string) <-chan store.Hint {
	hints := make(chan store.Hint)
	go func() {
		subscription := s.client.Subscribe(ctx, "leasefence:wake:"+server, changedChannel)
		defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
		for received := range subscription.ChannelWithSubscriptions() {
			var hint store.Hint
			switch message, _ := received.(*goredis.Message); {
			case message == nil:
				// It has subscribed, perhaps after a lost connection.
			case message.Channel == changedChannel:
				hint.Changed, _, _ = strings.Cut(strings.TrimPrefix(message.Payload, "leasefence:{"), "}")
			default:
				hint.Woken = message.Payload
			}
			select {
			case hints <- hint:
			case <-ctx.Done():
			}
		}
	}()
	return hints
}

// Ready implements store.Store. It goes the way of a grant in the default
// namespace, and asks each other primary whether it takes writes.
func (s *Store) Ready(ctx context.Context) error {
	result, err := s.Do(ctx, store.Request{Namespace: api.DefaultNamespace, Op: &lease.Probe{}})
	if err != nil {
		return err
	}
	if result.Outcome != lease.Done {
		return fmt.Errorf("this Redis does not allow %s, which a grant needs", result.Outcome)
	}
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, node *goredis.Client) error {
			// Some hosts refuse a script that names no key.
			return node.Eval(ctx, readyScript().source, []string{s.keyOn(ctx, node, "ready")}).Err()
		})
	}
	return nil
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
