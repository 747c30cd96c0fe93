package redis

import (
	"slices"
	"sync"
)

const (
	// Two senders keep Redis busy while the next group is put together.
	maxSenders = 2
	maxGroup   = 64
)

// outbox holds the calls that wait for a namespace's next script. They go as one
// group, which shares a round trip, an fsync, and the reading and writing of the
// records that its operations have in common.
type outbox struct {
	mu      sync.Mutex
	waiting []*call
	// urgent is set if some of waiting are to go as soon as they can.
	urgent  bool
	senders int
}

func (o *outbox) join(c *call) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = append(o.waiting, c)
}

// hurry has the waiting calls sent. If it returns any, its caller is a sender.
func (o *outbox) hurry() []*call {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.urgent = true
	if o.senders == maxSenders {
		return nil
	}
	o.senders++
	return o.take()
}

// next returns a sender's next group. If there is none, the sender has retired.
func (o *outbox) next() []*call {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.take()
}

func (o *outbox) take() (group []*call) {
	if o.urgent {
		o.waiting = slices.DeleteFunc(o.waiting, func(c *call) bool { return c.ctx.Err() != nil })
		n := min(len(o.waiting), maxGroup)
		group, o.waiting = o.waiting[:n:n], o.waiting[n:]
		o.urgent = len(o.waiting) > 0
	}
	if len(group) == 0 {
		o.senders--
	}
	return group
}
