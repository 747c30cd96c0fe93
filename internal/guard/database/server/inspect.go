package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/migration"
)

// linger is how long a connection waits for the next look. A login costs more than
// all the queries of a seal, and one command looks several times in a row.
const linger = 250 * time.Millisecond

// fresh is how long it is taken to be alive without asking.
const fresh = 20 * time.Millisecond

// lingering has the idle *Conn of each URL.
var lingering sync.Map

// Inspect runs look, which must leave nothing open or set on the connection. It
// does not if the database is an SQLite file that does not exist: looking must not create it.
func (db *DB) Inspect(ctx context.Context, look func(context.Context, *Conn) error) error {
	return db.inspect(ctx, false, look)
}

// InspectServer is Inspect, from beside the database if the server has none of that name.
func (db *DB) InspectServer(ctx context.Context, look func(context.Context, *Conn) error) error {
	return db.inspect(ctx, true, look)
}

func (db *DB) inspect(ctx context.Context, orBeside bool, look func(context.Context, *Conn) error) error {
	if file, ok := db.system.(*sqliteFile); ok && file.absent() {
		return nil
	}
	c, err := db.borrow(ctx, orBeside)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, db.Patience)
	defer cancel()
	err = look(ctx, c)
	c.giveBack(err)
	if errors.Is(err, context.DeadlineExceeded) {
		return api.Errorf(api.CodeUnavailable, "the database %s did not answer in time; another connection may have locked a table",
			db.Address)
	}
	return err
}

func (db *DB) borrow(ctx context.Context, orBeside bool) (*Conn, error) {
	if idle, ok := lingering.LoadAndDelete(db.link); ok {
		c := idle.(*Conn)
		c.expiry.Stop()
		if time.Since(c.idleSince) < fresh || c.conn.PingContext(ctx) == nil {
			c.DB = db
			return c, nil
		}
		c.Close()
	}
	c, err := db.Connect(ctx)
	if srv, ok := db.system.(sessionServer); ok && orBeside && (PostgresCode(err) == pgNoSuchDatabase || mysqlCode(err) == mysqlNoSuchDatabase) {
		if beside, failed := db.connect(ctx, srv.beside()); failed == nil {
			beside.Absent = true
			return beside, nil
		}
	}
	return c, err
}

func (c *Conn) giveBack(failure error) {
	if failure != nil || c.Absent || !c.HasSessions() {
		c.Close()
		return
	}
	link := c.link
	c.idleSince = time.Now()
	c.expiry = time.AfterFunc(linger, func() {
		if lingering.CompareAndDelete(link, c) {
			c.Close()
		}
	})
	if other, ok := lingering.Swap(link, c); ok {
		other.(*Conn).Close()
	}
}

// HangUp closes a connection that lingers, and returns once the server has let it go.
// The user's limit of connections may leave no room for one of ours.
func (db *DB) HangUp() {
	if idle, ok := lingering.LoadAndDelete(db.link); ok {
		c := idle.(*Conn)
		if c.Dialect == migration.Postgres {
			terminate(c)
		}
		c.Close()
	}
}
