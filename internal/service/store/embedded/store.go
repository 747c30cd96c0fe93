// Package embedded is the store that needs nothing installed: the rule book
// over Pebble, in the service's own process.
//
// One goroutine applies every operation. It takes those that are queued, from
// each namespace in rotation, commits their changes with one fsync, and only then
// answers them, so no answer rests on anything that a crash could undo.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/gofrs/flock"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

// The operations that share one commit are bounded in number, and in the time
// for which they keep the first of them waiting.
const (
	maxGroup     = 256
	maxGroupTime = 2 * time.Millisecond
)

var errClosed = errors.New("the store is closed")

// Store is a store.Store in a local folder.
type Store struct {
	dir  string
	opts store.Options
	lock *flock.Flock
	fs   *patientFS
	db   *pebble.DB
	// restored is the number of namespaces, if the folder was a backup.
	restored int

	queue   chan *job
	closing chan struct{}
	stopped chan struct{}
	close   sync.Once
	// failure is set once memory may differ from the disk. Only a restart mends that.
	failure atomic.Pointer[error]

	// rules, disk and namespaces belong to the committing goroutine, which takes mu
	// only to add a namespace.
	rules      lease.Runner
	disk       *disk
	mu         sync.Mutex
	namespaces map[string]*namespace
}

type job struct {
	ctx    context.Context
	req    store.Request
	result lease.Result
	err    error
	done   chan struct{}
}

// jobs has those that were answered. One whose caller gave up may still be in the queue.
var jobs = sync.Pool{New: func() any { return &job{done: make(chan struct{}, 1)} }}

// Do implements store.Store.
func (s *Store) Do(ctx context.Context, req store.Request) (lease.Result, error) {
	if err := s.Ready(ctx); err != nil {
		return lease.Result{}, err
	}
	j, queue := jobs.Get().(*job), s.queue
	j.ctx, j.req = ctx, req
	select {
	case queue <- j:
		queue = nil
	default:
	}
	for ; ; queue = nil {
		select {
		case queue <- j:
		case <-j.done:
			result, err := j.result, j.err
			*j = job{done: j.done}
			jobs.Put(j)
			return result, err
		case <-s.stopped:
			return lease.Result{}, errClosed
		case <-ctx.Done():
			return lease.Result{}, errors.Join(s.Ready(ctx), fmt.Errorf("the disk did not answer in time: %w", ctx.Err()))
		}
	}
}

func (s *Store) run() {
	defer close(s.stopped)
	var waiting rotation
	for group := make([]*job, 0, maxGroup); ; {
		if waiting.empty() {
			select {
			case j := <-s.queue:
				waiting.add(j)
			case <-s.closing:
				return
			}
			if len(group) > 2 {
				// The requests that are ready to run get to share this fsync.
				runtime.Gosched()
			}
		}
		var err error
		group, err = s.commit(&waiting, group[:0])
		for _, j := range group {
			if err != nil {
				j.result, j.err = lease.Result{}, err
			}
			j.done <- struct{}{}
		}
		clear(group)
	}
}

// commit applies a group of the waiting operations and makes them durable together.
func (s *Store) commit(waiting *rotation, group []*job) ([]*job, error) {
	if failure := s.failure.Load(); failure != nil {
		return append(group, waiting.next()), *failure
	}
	err := catch(func() {
		for began := time.Now(); len(group) == 0 || len(group) < maxGroup && time.Since(began) < maxGroupTime; {
			for range len(s.queue) {
				waiting.add(<-s.queue)
			}
			if waiting.empty() {
				break
			}
			j := waiting.next()
			group = append(group, j)
			if j.err = j.ctx.Err(); j.err == nil {
				j.result, j.err = s.apply(j.req)
			}
		}
		s.disk.sync()
	})
	if err != nil {
		err = fmt.Errorf("the embedded store failed, and needs a restart: %w", err)
		s.opts.Log.Error("refusing all requests", "error", err)
		s.failure.Store(&err)
	}
	return group, err
}

func (s *Store) apply(req store.Request) (lease.Result, error) {
	ns := s.namespaces[req.Namespace]
	absent := ns == nil && !req.Creates()
	if ns == nil {
		ns = newNamespace(s.disk, req.Namespace)
		if !absent {
			if len(s.namespaces) >= s.opts.MaxNamespaces {
				return lease.Result{}, store.ErrTooManyNamespaces
			}
			s.mu.Lock()
			s.namespaces[req.Namespace] = ns
			s.mu.Unlock()
		}
	}
	switch op := req.Op.(type) {
	case *lease.List, *lease.State, *lease.Events, *lease.Changes, *lease.Revoke, *lease.Sweep:
		// These scan the disk, where they must find the group's earlier changes.
		s.disk.stage()
	case *lease.Claim:
		if op.Guarded {
			s.disk.stage()
		}
	}
	env := lease.Env{Micros: s.opts.Now().UnixMicro(), Policy: s.opts.Policy, Server: req.Server, Key: req.Key, Absent: absent}
	result := s.rules.Apply(ns, env, req.Op)
	ns.noteHeader()
	return result, nil
}

// Namespaces implements store.Store.
func (s *Store) Namespaces(context.Context) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.namespaces)), nil
}

// Hints implements store.Store. No other server shares this store.
func (s *Store) Hints(context.Context, string) <-chan store.Hint { return nil }

// Ready implements store.Store.
func (s *Store) Ready(context.Context) error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	select {
	case <-s.closing:
		return errClosed
	default:
		return s.fs.err()
	}
}

// Describe implements store.Store.
func (s *Store) Describe() store.Description {
	return store.Description{Kind: "embedded", Restored: s.restored}
}

// Close implements store.Store. All that was answered is on the disk already.
func (s *Store) Close() error {
	err := errClosed
	s.close.Do(func() {
		close(s.closing)
		// Pebble cannot close while one of its writes waits for room or has failed.
		for stopped := false; !stopped; {
			if err = s.fs.err(); err != nil {
				return
			}
			select {
			case <-s.stopped:
				stopped = true
			case <-time.After(retryEvery):
			}
		}
		if failure := s.failure.Load(); failure != nil {
			err = *failure
			return
		}
		err = errors.Join(s.db.Close(), os.RemoveAll(filepath.Join(s.dir, openMark)), s.lock.Unlock())
	})
	return err
}
