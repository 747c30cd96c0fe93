package demo

import (
	"sync/atomic"
	"time"
)

// Clock is the service's clock. It stands where the script puts it, so the
// story is the same on a slow machine, and is the real one before and after.
type Clock struct{ held atomic.Pointer[time.Time] }

// Now returns the time.
func (c *Clock) Now() time.Time {
	if held := c.held.Load(); held != nil {
		return *held
	}
	return time.Now()
}

func (c *Clock) hold(at time.Time) { c.held.Store(&at) }

func (c *Clock) release() { c.held.Store(nil) }
