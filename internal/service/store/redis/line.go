package redis

import (
	"slices"
	"sync"
)

const (
	// Two senders keep Redis busy while the next group is put together.
	sendersPerLine = 2
	maxGroup       = 64
)

// line holds the calls that wait for a namespace's next script. They go as one
// group, which shares a round trip, an fsync, and the reading and writing of the
// records that its operations have in common.
type line struct {
	mu      sync.Mutex
	waiting []*call
	// urgent is set if some of waiting are to go as soon as they can.
	urgent  bool
	senders int
}

func (l *line) join(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, c)
}

// hurry has the waiting calls sent. If it returns any, its caller is a sender.
func (l *line) hurry() []*call {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.urgent = true
	if l.senders == sendersPerLine {
		return nil
	}
	l.senders++
	return l.take()
}

// next returns a sender's next group. If there is none, the sender has retired.
func (l *line) next() []*call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.take()
}

func (l *line) take() (group []*call) {
	if l.urgent {
		l.waiting = slices.DeleteFunc(l.waiting, func(c *call) bool { return c.ctx.Err() != nil })
		n := min(len(l.waiting), maxGroup)
		group, l.waiting = l.waiting[:n:n], l.waiting[n:]
		l.urgent = len(l.waiting) > 0
	}
	if len(group) == 0 {
		l.senders--
	}
	return group
}
