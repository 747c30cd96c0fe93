package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasefence/leasefence/internal/store"
)

const (
	// Two pipelines to a node keep it busy while the next is put together.
	pipelinesPerLane = 2
	maxPipeline      = 64
	pipelineTimeout  = 2500 * time.Millisecond
	replicaTimeout   = time.Second
)

// lane sends the scripts that are waiting for one node as pipelines, so that
// they share a system call and an fsync. A WAIT at the end of a pipeline is on
// the same connection as its scripts, which is the only place where it counts.
type lane struct {
	replicas int

	mu      sync.Mutex
	queue   []*call
	senders int
}

type call struct {
	ctx  context.Context
	args []any
	cmd  *goredis.Cmd
	done chan struct{}
}

// eval runs a script on the primary that has its keys. It tries again only
// while the script certainly has not run, so no script runs twice.
func (s *Store) eval(ctx context.Context, script *script, keys []string, args ...any) (any, error) {
	command := make([]any, 0, 3+len(keys)+len(args))
	command = append(command, "evalsha", script.sha, len(keys))
	for _, key := range keys {
		command = append(command, key)
	}
	command = append(command, args...)
	for {
		reply, err := s.send(ctx, keys[0], command)
		switch {
		case err == nil:
			return reply, nil
		case goredis.HasErrorPrefix(err, "NOSCRIPT"):
			command = slices.Concat([]any{"eval", script.source}, command[2:])
			continue
		case goredis.HasErrorPrefix(err, "NEWERFORMAT"):
			return nil, fmt.Errorf("%w (%w)", store.ErrNewerFormat, err)
		}
		if cluster, ok := s.client.(*goredis.ClusterClient); ok {
			cluster.ReloadState(ctx)
		}
		if !neverRan(err) || !sleep(ctx) {
			return nil, fmt.Errorf("redis: %w", err)
		}
	}
}

// neverRan reports whether an error is one of those that come before a script
// runs and pass by themselves.
func neverRan(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial"
	}
	return slices.ContainsFunc([]string{"MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "READONLY", "MASTERDOWN"},
		func(prefix string) bool { return goredis.HasErrorPrefix(err, prefix) })
}

func (s *Store) send(ctx context.Context, key string, command []any) (any, error) {
	node, err := s.primary(ctx, key)
	if err != nil {
		return nil, err
	}
	known, ok := s.lanes.Load(node)
	if !ok {
		known, _ = s.lanes.LoadOrStore(node, &lane{replicas: s.cfg.Replicas})
	}
	l, c := known.(*lane), &call{ctx: ctx, args: command, done: make(chan struct{})}

	l.mu.Lock()
	l.queue = append(l.queue, c)
	if l.senders < pipelinesPerLane {
		l.senders++
		go l.drain(node)
	}
	l.mu.Unlock()

	select {
	case <-c.done:
		return c.cmd.Result()
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer in time: %w", ctx.Err())
	}
}

func (s *Store) primary(ctx context.Context, key string) (*goredis.Client, error) {
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return s.client.(*goredis.Client), nil
}

func (l *lane) drain(node *goredis.Client) {
	for calls := l.take(); len(calls) > 0; calls = l.take() {
		l.pipeline(node, calls)
	}
}

// take returns the next calls. If there are none, the sender has retired.
func (l *lane) take() []*call {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = slices.DeleteFunc(l.queue, func(c *call) bool { return c.ctx.Err() != nil })
	n := min(len(l.queue), maxPipeline)
	if n == 0 {
		l.senders--
	}
	calls := l.queue[:n:n]
	l.queue = l.queue[n:]
	return calls
}

func (l *lane) pipeline(node *goredis.Client, calls []*call) {
	ctx, cancel := context.WithTimeout(context.Background(), pipelineTimeout)
	defer cancel()
	pipe := node.Pipeline()
	for _, c := range calls {
		c.cmd = pipe.Do(ctx, c.args...)
	}
	var wait *goredis.Cmd
	if l.replicas > 0 {
		wait = pipe.Do(ctx, "wait", l.replicas, replicaTimeout.Milliseconds())
	}
	// Each command carries its own error.
	_, _ = pipe.Exec(ctx)
	unreplicated := l.shortfall(wait)
	for _, c := range calls {
		if c.cmd.Err() == nil && unreplicated != nil {
			c.cmd.SetErr(unreplicated)
		}
		close(c.done)
	}
}

func (l *lane) shortfall(wait *goredis.Cmd) error {
	if wait == nil {
		return nil
	}
	have, err := wait.Int()
	if err != nil {
		// Not wrapped: whatever the error, the scripts before it did run.
		return errors.New("waiting for replicas: " + err.Error())
	}
	if have < l.replicas {
		return fmt.Errorf("%d of the %d replicas required confirmed the change within %s", have, l.replicas, replicaTimeout)
	}
	return nil
}
