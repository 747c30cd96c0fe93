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

const scriptTimeout = 2500 * time.Millisecond

// eval runs a script, at most once, on the primary that has its keys.
func (s *Store) eval(ctx context.Context, script *script, keys []any, args ...any) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	command := slices.Concat([]any{nil, nil, len(keys)}, keys, args)
	var reply []string
	node, err := s.primary(ctx, keys[0].(string))
	if err == nil {
		reply, err = s.run(ctx, node, script, command)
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
func (s *Store) run(ctx context.Context, node *goredis.Client, script *script, command []any) ([]string, error) {
	watch := s.originOf(node)
	replicas, ask := s.replicasFor(watch)
	for _, arg := range command {
		if env, ok := arg.(*environment); ok {
			env.watch, env.replicated = watch, replicas > 0
		}
	}
	as := func(verb, name string) ([]string, error) {
		command[0], command[1] = verb, name
		return s.send(ctx, node, command, replicas, ask)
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

func (s *Store) primary(ctx context.Context, key string) (*goredis.Client, error) {
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return s.client.(*goredis.Client), nil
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
