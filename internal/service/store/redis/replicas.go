package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// AutoReplicas as Config.Replicas waits for every replica that is online. A primary
// that has had one then needs one, since a replica that is cut off can still be promoted.
const AutoReplicas = -1

const replicaTimeout = time.Second

// replicaWatch is what is known of one primary's replicas.
type replicaWatch struct {
	// needed is how many the last reply called for.
	needed atomic.Int64
	// hadAs is the replication id under which it last had one. Redis keeps that too, for
	// the servers that start later.
	hadAs atomic.Value
	// noWait is set if the host has no WAIT, and keeps its replicas to itself.
	noWait atomic.Bool
}

// replication is the text of INFO replication, perhaps with INFO persistence.
type replication string

func (r replication) count(text string) int64 { return int64(strings.Count(string(r), text)) }

// attached leaves out a client that only fetches a snapshot, and so has no port.
func (r replication) attached() int64 { return r.count(",state=") - r.count(",port=0,state=") }

func (r replication) online() int64 {
	return r.count(",state=online") - r.count(",port=0,state=online")
}

// copying reports whether a replica's snapshot has been started, and so lacks what is written now.
func (r replication) copying() bool {
	return r.attached() > 0 && (r.field("rdb_bgsave_in_progress") == "1" || r.count(",state=send_bulk") > 0)
}

func (r replication) field(name string) string {
	_, rest, _ := strings.Cut(string(r), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// promotedSince reports whether this primary has replaced the one with a replication id.
// A restart changes the id too, but leaves no second one.
func (r replication) promotedSince(id string) bool {
	return r.field("master_replid") != id && strings.Trim(r.field("master_replid2"), "0") != ""
}

// note returns how many replicas must have a change.
func (w *replicaWatch) note(r replication) int64 {
	needed := r.online()
	if needed == 0 && r.copying() {
		needed = 1
	}
	if needed > 0 {
		w.hadAs.Store(r.field("master_replid"))
	} else if id, _ := w.hadAs.Load().(string); id != "" && !r.promotedSince(id) {
		needed = 1
	}
	w.needed.Store(needed)
	return needed
}

// replicasFor returns how many replicas a command to a node is to wait for, and whether
// Redis is to be asked if those are all.
func (s *Store) replicasFor(watch *originWatch) (count int64, ask bool) {
	switch {
	case s.cfg.Replicas != AutoReplicas:
		return int64(s.cfg.Replicas), false
	case watch.replicas.noWait.Load():
		return 0, false
	}
	return watch.replicas.needed.Load(), !watch.current.Load().madeUp
}

// send follows the command with a WAIT on the same connection, which is the only place
// where it counts. The INFO after both shows every replica that could lack the change,
// since one that comes later starts with it.
func (s *Store) send(ctx context.Context, node *goredis.Client, command []any, needed int64, ask bool) ([]string, error) {
	pipe, cmd := node.Pipeline(), goredis.NewStringSliceCmd(ctx, command...)
	_ = pipe.Process(ctx, cmd)
	wait, info := goredis.NewCmdResult(int64(0), nil), new(goredis.StringCmd)
	if needed > 0 {
		wait = pipe.Do(ctx, "wait", needed, replicaTimeout.Milliseconds())
	}
	if ask {
		info = pipe.Info(ctx, "replication")
	}
	// Each command carries its own error.
	_, _ = pipe.Exec(ctx)
	if cmd.Err() != nil {
		return nil, cmd.Err()
	}
	watch := &s.originOf(node).replicas
	if r := replication(info.Val()); r.attached() > 0 && r.online() == 0 {
		info = node.Info(ctx, "replication", "persistence")
	}
	if ask && info.Err() == nil {
		waited := needed
		if needed = watch.note(replication(info.Val())); needed > waited {
			wait = s.awaitNewReplicas(ctx, node, needed)
		}
	}
	switch have, err := wait.Int64(); {
	case ask && err != nil && refusedWith(err, "unknown command"):
		watch.noWait.Store(true)
	case err != nil || info.Err() != nil:
		// Not wrapped: whatever the error, the script did run.
		return nil, errors.New("waiting for replicas: " + errors.Join(err, info.Err()).Error())
	case ask && needed > 0 && replication(info.Val()).attached() == 0:
		return nil, fmt.Errorf("the primary has lost its last replica, which could be promoted without this change; "+
			"bring one back or, if it is gone for good, run `DEL %s` in Redis", s.keyOn(ctx, node, replicatedKey))
	case have < needed:
		return nil, fmt.Errorf("%d of the %d replicas required confirmed the change within %s; "+
			"`INFO replication` in Redis shows which is behind or still copying", have, needed, replicaTimeout)
	}
	return cmd.Result()
}

// replicatedKey has a replicaWatch's hadAs.
const replicatedKey = "replicated"

// awaitNewReplicas makes a write of its own, since a replica that has it has all before it.
func (s *Store) awaitNewReplicas(ctx context.Context, node *goredis.Client, needed int64) *goredis.Cmd {
	pipe := node.Pipeline()
	set := pipe.Do(ctx, "set", s.keyOn(ctx, node, replicatedKey), s.originOf(node).replicas.hadAs.Load())
	wait := pipe.Do(ctx, "wait", needed, replicaTimeout.Milliseconds())
	if _, _ = pipe.Exec(ctx); set.Err() != nil {
		return set
	}
	return wait
}

// recallReplicas brings what this server and Redis know of a node's replicas into line.
func (s *Store) recallReplicas(ctx context.Context, node *goredis.Client) error {
	watch, key := &s.originOf(node).replicas, s.keyOn(ctx, node, replicatedKey)
	pipe := node.Pipeline()
	stored, info := pipe.Get(ctx, key), pipe.Info(ctx, "replication", "persistence")
	_, _ = pipe.Exec(ctx)
	if err := cmp.Or(info.Err(), stored.Err()); err != nil && !errors.Is(err, goredis.Nil) {
		return err
	}
	r := replication(info.Val())
	watch.hadAs.Store(stored.Val())
	// A write that is refused, as by a full Redis, is tried again at the next look.
	if needed := watch.note(r); needed == 0 && stored.Val() != "" {
		_ = node.Del(ctx, key).Err()
	} else if id := watch.hadAs.Load(); id != stored.Val() {
		_ = node.Set(ctx, key, id, 0).Err()
	}
	return nil
}

// guessReplicas is for a host that forbids INFO. It needs one once any has answered.
func (s *Store) guessReplicas(ctx context.Context, node *goredis.Client) {
	const patience = 100 * time.Millisecond
	watch := &s.originOf(node).replicas
	if watch.needed.Load() == 0 {
		watch.needed.Store(min(1, node.Wait(ctx, 1, patience).Val()))
	}
}

// keyOn returns a key of that name which is on a primary.
func (s *Store) keyOn(ctx context.Context, node *goredis.Client, name string) string {
	const tries = 1 << 17
	key := "leasefence:" + name
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		for n := range tries {
			if owner, err := cluster.MasterForKey(ctx, key); err != nil || owner == node {
				break
			}
			key = "leasefence:" + name + ":" + strconv.Itoa(n)
		}
	}
	return key
}
