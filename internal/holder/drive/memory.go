package drive

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leasefence/leasefence/internal/holder"
)

// Memory is the state and the locks of a holder that lives in one process. The
// zero value holds nothing.
type Memory struct {
	mu     sync.Mutex
	state  holder.State
	locked []*holder.Lock
}

// Update is Host.Update. It never fails.
func (m *Memory) Update(change func(*holder.State) bool) error {
	m.View(func(s *holder.State) { change(s) })
	return nil
}

// View calls look with the state.
func (m *Memory) View(look func(*holder.State)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	look(&m.state)
}

// Lock is Host.Lock.
func (m *Memory) Lock(ctx context.Context, want holder.Lock) (unlock func(), _ error) {
	const poll = 2 * time.Millisecond
	for began := time.Now(); !m.tryLock(&want); {
		if time.Since(began) >= want.Wait {
			return nil, holder.ErrBusy
		}
		if err := sleep(ctx, poll); err != nil {
			return nil, err
		}
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.locked = slices.DeleteFunc(m.locked, func(l *holder.Lock) bool { return l == &want })
	}, nil
}

func (m *Memory) tryLock(want *holder.Lock) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	free := !slices.ContainsFunc(m.locked, func(l *holder.Lock) bool { return l.Resources.Overlaps(want.Resources...) })
	if free {
		m.locked = append(m.locked, want)
	}
	return free
}
