package main

import (
	"context"
	"fmt"
	"sync/atomic"
)

// load is a number of clients that each repeat a cycle.
type load struct {
	name, title string
	clients     int
	// prefix starts the names of the resources.
	prefix string
	// contended puts all clients on one resource.
	contended bool
	// calls is how many times a cycle renews and claims.
	calls int
	goals []goal
}

var (
	oneGoals  = []goal{{embedded, etcd, 1.8}, {embedded, synced, 0.85}, {onRedis, etcd, 1}, {onRedis, bare, 0.85}}
	manyGoals = []goal{
		{embedded, etcd, 2}, {embedded, postgres, 1.3}, {embedded, synced, 0.8}, {onRedis, etcd, 1.2}, {onRedis, bare, 0.85},
	}
	contendedGoals = []goal{{embedded, etcd, 10}, {onRedis, etcd, 5}}
	mixGoals       = []goal{{embedded, etcd, 1.1}, {onRedis, etcd, 1.1}}

	loads = []load{
		{name: "one", title: "1 client", clients: 1, prefix: "one", goals: oneGoals},
		{name: "many", title: "64 clients", clients: 64, prefix: "many", goals: manyGoals},
		{name: "contended", title: "16 clients on one lock", clients: 16, prefix: "hot", contended: true, goals: contendedGoals},
		{name: "mix", title: "16 clients, with 4 renews and 4 claims in a cycle", clients: 16, prefix: "mix", calls: 4, goals: mixGoals},
	}
)

// fence is a resource that refuses a token no higher than the last.
type fence struct {
	resource string
	last     atomic.Int64
}

func (f *fence) raise(token int64) error {
	if last := f.last.Swap(token); token <= last {
		return fmt.Errorf("%s was granted with token %d after token %d", f.resource, token, last)
	}
	return nil
}

func (l load) cycle(h holder, f *fence) error {
	token, err := h.acquire(f.resource, l.contended)
	if err != nil {
		return err
	}
	if err := f.raise(token); err != nil {
		return err
	}
	for range l.calls {
		if err := h.renew(); err != nil {
			return err
		}
		if err := h.claim(); err != nil {
			return err
		}
	}
	return h.release()
}

// on returns the load as a trial of a system through one kind of client.
func (l load) on(s *system, client string) trial {
	fences := make([]fence, l.clients)
	for n := range fences {
		fences[n].resource = fmt.Sprintf("%s/%d", l.prefix, n)
	}
	return trial{system: s, client: client, connect: func(ctx context.Context) ([]step, error) {
		newHolder := func(n int) (holder, error) { return newHTTPHolder(ctx, s, client, n) }
		switch s.name {
		case etcd:
			newHolder = etcdHolders(ctx, s, client == sharedConnection)
		case postgres:
			newHolder = func(n int) (holder, error) { return newTableHolder(ctx, s, n) }
		case empty, synced:
			for n := range fences {
				fences[n].last.Store(0)
			}
		}
		var steps []step
		for n := range l.clients {
			h, err := newHolder(n)
			if err != nil {
				return nil, err
			}
			f := &fences[n]
			if l.contended {
				f = &fences[0]
			}
			steps = append(steps, func() error { return l.cycle(h, f) })
		}
		return steps, nil
	}}
}
