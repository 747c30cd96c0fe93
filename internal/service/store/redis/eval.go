package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasefence/leasefence/internal/service/store"
)

const (
	scriptTimeout  = 2500 * time.Millisecond
	replicaTimeout = time.Second
)

// eval runs a script, at most once, on the primary that has its keys.
func (s *Store) eval(ctx context.Context, source func() *script, keys []string, args ...any) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	command := make([]any, 0, 3+len(keys)+len(args))
	command = append(command, nil, nil, len(keys))
	for _, key := range keys {
		command = append(command, key)
	}
	command = append(command, args...)

	var reply any
	node, err := s.primary(ctx, keys[0])
	if err == nil {
		reply, err = s.run(ctx, node, source(), command)
	}
	switch {
	case err == nil:
		return reply, nil
	case goredis.HasErrorPrefix(err, "NEWERFORMAT"):
		return nil, fmt.Errorf("%w (%w)", store.ErrNewerFormat, err)
	}
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
	return nil, fmt.Errorf("redis: %w", err)
}

// run fills in the first two words of the command with the quickest way that the
// node offers to run the script.
func (s *Store) run(ctx context.Context, node *goredis.Client, script *script, command []any) (any, error) {
	watch := s.originOf(node)
	for _, arg := range command {
		if env, ok := arg.(*environment); ok {
			env.watch = watch
		}
	}
	as := func(verb, name string) (any, error) {
		command[0], command[1] = verb, name
		return s.send(ctx, node, command)
	}
	if script.function != "" && watch.hasLibrary.Load() {
		if reply, err := as("fcall", script.function); !functionRefused(err) {
			return reply, err
		}
		watch.hasLibrary.Store(false)
	}
	reply, err := as("evalsha", script.sha)
	if err != nil && goredis.HasErrorPrefix(err, "NOSCRIPT") {
		return as("eval", script.source)
	}
	return reply, err
}

// send follows the command with a WAIT on the same connection, which is the
// only place where it counts.
func (s *Store) send(ctx context.Context, node *goredis.Client, command []any) (any, error) {
	if s.cfg.Replicas == 0 {
		return node.Do(ctx, command...).Result()
	}
	pipe := node.Pipeline()
	cmd, wait := pipe.Do(ctx, command...), pipe.Do(ctx, "wait", s.cfg.Replicas, replicaTimeout.Milliseconds())
	// Each command carries its own error.
	_, _ = pipe.Exec(ctx)
	switch have, err := wait.Int(); {
	case cmd.Err() != nil:
		return nil, cmd.Err()
	case err != nil:
		// Not wrapped: whatever the error, the script did run.
		return nil, errors.New("waiting for replicas: " + err.Error())
	case have < s.cfg.Replicas:
		return nil, fmt.Errorf("%d of the %d replicas required confirmed the change within %s", have, s.cfg.Replicas, replicaTimeout)
	}
	return cmd.Result()
}

func (s *Store) primary(ctx context.Context, key string) (*goredis.Client, error) {
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return s.client.(*goredis.Client), nil
}

// persist tries again only while the script certainly has not run, so that no
// operation is applied twice.
func persist[T any](ctx context.Context, try func() (T, error)) (T, error) {
	for {
		value, err := try()
		if err == nil || !neverRan(err) || !sleep(ctx, 0) {
			return value, err
		}
	}
}

// neverRan reports whether an error is one of those that come before a script
// runs and pass by themselves.
func neverRan(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial"
	}
	return refusedWith(err, "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "READONLY", "MASTERDOWN")
}

func refusedWith(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return goredis.HasErrorPrefix(err, prefix) })
}

// sleep waits a moment before another attempt, and reports whether to make it.
func sleep(ctx context.Context, atLeast time.Duration) bool {
	select {
	case <-time.After(max(atLeast, 50*time.Millisecond)):
		return true
	case <-ctx.Done():
		return false
	}
}
