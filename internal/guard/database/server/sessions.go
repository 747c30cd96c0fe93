package server

import (
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
)

// sessionServer is a system whose sessions can be marked and ended.
type sessionServer interface {
	system
	upstream(ctx context.Context, c *Conn, scope uint32, mark Mark, options string) (Upstream, error)
	marked(ctx context.Context, c *Conn, scope uint32) ([]Session, error)
	end(ctx context.Context, c *Conn, s Session) error
	lockHolders(ctx context.Context, c *Conn, keys []string) ([]int64, error)
	// beside connects to the server, but not to the database.
	beside() driver.Connector
}

// Mark is what a session shows the others of its lease.
type Mark struct {
	Token  api.Token
	Shared bool
	// Lease tells apart two leases with one token, as after the store was wiped.
	Lease uint32
}

// MarkOf returns a lease's mark, which does not reveal its secret.
func MarkOf(fence guard.Fence) Mark {
	lease, _ := strconv.ParseUint(fence.Digest()[:8], 16, 32)
	return Mark{Token: fence.Token, Shared: fence.Shared, Lease: uint32(lease) &^ 1}
}

const markDigits = 24

func (m Mark) digits() string {
	if m.Shared {
		m.Lease |= 1
	}
	return fmt.Sprintf("%016x%08x", int64(m.Token), m.Lease)
}

// parseMark refuses part of a mark, as a session has while it takes or drops its locks.
func parseMark(digits string) (Mark, bool) {
	data, err := hex.DecodeString(digits)
	if err != nil || len(digits) != markDigits {
		return Mark{}, false
	}
	lease := binary.BigEndian.Uint32(data[8:])
	return Mark{Token: api.Token(binary.BigEndian.Uint64(data)), Shared: lease&1 == 1, Lease: lease &^ 1}, true
}

// Session is a marked session on the server, in any of its databases.
type Session struct {
	Mark
	ID int64
	// started tells it from a later one with the same id, where the server says.
	started string
}

// HasSessions is false for SQLite, which has none to mark or to end.
func (db *DB) HasSessions() bool {
	_, ok := db.system.(sessionServer)
	return ok
}

// scope keeps apart the marks of a server's databases, and of namespaces, whose tokens do not compare.
func (c *Conn) scope(ctx context.Context, namespace string) (uint32, error) {
	id, err := c.identity(ctx)
	sum := sha256.Sum256([]byte(strings.Join([]string{"leasefence", namespace, id.database}, "\x00")))
	return binary.BigEndian.Uint32(sum[:]) >> 3, err
}

// Marked lists the sessions that were opened under a namespace's leases on this database.
func (c *Conn) Marked(ctx context.Context, namespace string) ([]Session, error) {
	srv, ok := c.system.(sessionServer)
	if !ok {
		return nil, nil
	}
	scope, err := c.scope(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return srv.marked(ctx, c, scope)
}

// End asks the server to end a session, which stays marked until it can commit
// nothing more. It spares a concurrent index build, which would be left invalid.
func (c *Conn) End(ctx context.Context, s Session) error {
	return c.system.(sessionServer).end(ctx, c, s)
}

// Upstream returns the server for a proxy that marks each session with a lease. It has
// none behind a transaction pooler. Options are added to each PostgreSQL session's own.
func (c *Conn) Upstream(ctx context.Context, fence guard.Fence, options string) (Upstream, error) {
	scope, err := c.scope(ctx, fence.Namespace)
	if err != nil {
		return Upstream{}, err
	}
	return c.system.(sessionServer).upstream(ctx, c, scope, MarkOf(fence), options)
}
