// Package server has what differs between PostgreSQL, MySQL and SQLite: how to
// connect, to lock, to tell one database from another, and to mark, find and end
// a session. It decides nothing.
package server

import (
	"context"
	"database/sql/driver"
	"slices"
	"time"

	"github.com/leasefence/leasefence/internal/guard/database/dburl"
	"github.com/leasefence/leasefence/internal/migration"
)

// Config says where a database is.
type Config struct {
	// URL may hold a password, and is never shown.
	URL string
	// Root is where a relative SQLite path starts, and Dir holds the migrations.
	Root, Dir string
	// Patience bounds every wait for a connection, a lock or a reading, but not a
	// migration's own SQL.
	Patience time.Duration
}

// DB is a database, as one URL reaches it. It needs no closing.
type DB struct {
	Patience time.Duration
	Dialect  migration.Dialect
	// Address has no user or password.
	Address string
	// Login is empty for SQLite.
	Login Login
	// Doubt, if set, says that tools would read the URL in another way.
	Doubt string
	// Prefix sets our tables apart from other tools'.
	Prefix string
	// AfterScript undoes what a script may have set that would keep us from our tables.
	AfterScript string
	// ReachAdvice is the remedy for a session that this user may not end.
	ReachAdvice string

	// countTable counts our tables of the name ?: one or zero.
	countTable string
	// endConnection ends the connection whose id is its %d.
	endConnection string
	link          string
	system        system
}

// Login is all of a URL but its password and options.
type Login struct{ Address, User, Database string }

// system is one kind of database. Conn has the methods' descriptions.
type system interface {
	driver.Connector
	identify(ctx context.Context, c *Conn) (identity, error)
	tryLock(ctx context.Context, c *Conn, keys []string, keep bool) (bool, error)
}

// Open checks the URL, and does not connect. Its error follows the words "the URL".
func Open(cfg Config) (*DB, error) {
	u, err := dburl.Parse(cfg.URL)
	if err != nil {
		return nil, err
	}
	db := &DB{Patience: cfg.Patience, link: cfg.URL}
	switch db.Dialect = u.Dialect; u.Dialect {
	case migration.Postgres:
		err = db.openPostgres(u)
	case migration.MySQL:
		err = db.openMySQL(u)
	default:
		err = db.openSQLite(u, cfg)
	}
	return db, err
}

// Answered reports whether err is a database's answer, and not a broken connection.
func Answered(err error) bool {
	return !slices.Contains([]string{"", pgTerminated, pgCannotConnectNow, pgTooManyClients}, PostgresCode(err)) ||
		!slices.Contains([]uint16{0, mysqlTooManyClients, mysqlShuttingDown, mysqlInterrupted, mysqlKilled}, mysqlCode(err)) ||
		!slices.Contains([]int{0, sqliteBusy}, sqliteCode(err))
}
