package server

import (
	"context"
	"fmt"
)

// TryLock waits a moment for the locks of some resources. If it gets them all, a
// transaction is open. With keep, they outlast that transaction; Close always releases them.
func (c *Conn) TryLock(ctx context.Context, keys []string, keep bool) (bool, error) {
	return c.system.tryLock(ctx, c, keys, keep)
}

// Unlock releases what TryLock took without keep, once its transaction has ended.
func (c *Conn) Unlock(ctx context.Context) (err error) {
	for ; len(c.named) > 0 && err == nil; c.named = c.named[1:] {
		err = c.Exec(ctx, "DO RELEASE_LOCK(?)", c.named[0])
	}
	if lock := c.sideLock; lock != nil {
		c.sideLock, err = nil, lock.Close()
	}
	return err
}

// LockHolders returns the connections that hold one of the locks and may be ended.
func (c *Conn) LockHolders(ctx context.Context, keys []string) ([]int64, error) {
	if srv, ok := c.system.(sessionServer); ok {
		return srv.lockHolders(ctx, c, keys)
	}
	return nil, nil
}

// EndConnection ends one of those.
func (c *Conn) EndConnection(ctx context.Context, id int64) error {
	return c.Exec(ctx, fmt.Sprintf(c.endConnection, id))
}
