package server

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/migration"
)

// Conn is one connection. It never reconnects, because a lock belongs to the
// connection that took it.
type Conn struct {
	*DB
	// Absent is true if the database does not exist, and the connection is beside it.
	Absent bool

	pool  *sql.DB
	conn  *sql.Conn
	known identity
	// expiry ends it while it lingers.
	expiry    *time.Timer
	idleSince time.Time
	// sideLock is SQLite's lock for a script with no transaction.
	sideLock io.Closer
	// named are the locks that MySQL holds for it.
	named []string
}

// Connect opens a connection on which nothing has been set.
func (db *DB) Connect(ctx context.Context) (*Conn, error) { return db.connect(ctx, db.system) }

func (db *DB) connect(ctx context.Context, connector driver.Connector) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, db.Patience)
	defer cancel()
	c := &Conn{DB: db, pool: sql.OpenDB(connector)}
	var err error
	if c.conn, err = c.pool.Conn(ctx); err == nil {
		return c, nil
	}
	_ = c.pool.Close()
	if PostgresCode(err) == pgTooManyClients || slices.Contains(mysqlAtLimit, mysqlCode(err)) {
		return nil, api.Errorf(api.CodeUnavailable, "cannot open the database %s: %v. Leasefence needs one connection before and after "+
			"a command, and none beside it: end a session, or raise the limit", db.Address, oneLine{err})
	}
	if Answered(err) {
		return nil, fmt.Errorf("cannot open the database %s: %w", db.Address, oneLine{err})
	}
	return nil, api.Errorf(api.CodeUnavailable, "cannot reach the database %s: %v", db.Address, oneLine{err})
}

// Close rolls back whatever is open and releases every lock.
func (c *Conn) Close() {
	_ = c.conn.Close()
	_ = c.pool.Close()
	if c.sideLock != nil {
		_ = c.sideLock.Close()
	}
}

// oneLine is a driver's error, which may have a line for each address that it tried.
type oneLine struct{ error }

func (e oneLine) Error() string { return strings.Join(strings.Fields(e.error.Error()), " ") }
func (e oneLine) Unwrap() error { return e.error }

// Expand puts our tables' prefix for {} and the system's own placeholders for ?.
func (c *Conn) Expand(query string) string {
	if c.Dialect == migration.Postgres {
		parts := strings.Split(query, "?")
		for n := 1; n < len(parts); n++ {
			parts[n] = "$" + strconv.Itoa(n) + parts[n]
		}
		query = strings.Join(parts, "")
	}
	return strings.ReplaceAll(query, "{}", c.Prefix)
}

// Qualified is the name of one of our tables as a user would write it.
func (db *DB) Qualified(table string) string {
	return db.Prefix[strings.LastIndex(db.Prefix, "leasefence"):] + table
}

// Exec runs a statement of ours, after Expand.
func (c *Conn) Exec(ctx context.Context, query string, args ...any) error {
	return c.Script(ctx, c.Expand(query), args...)
}

// Scan reads a query's first row into dest, which it leaves alone if there is none.
func (c *Conn) Scan(ctx context.Context, query string, args []any, dest ...any) error {
	err := c.conn.QueryRowContext(ctx, c.Expand(query), args...).Scan(dest...)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return c.Explain(err)
}

// Collect returns what read makes of each row of a finished query.
func Collect[T any](ctx context.Context, c *Conn, query string, args []any, read func(*sql.Rows, *T) error) ([]T, error) {
	rows, err := c.conn.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, c.Explain(err)
	}
	defer func() { _ = rows.Close() }()
	var all []T
	for rows.Next() {
		var one T
		if err := read(rows, &one); err != nil {
			return nil, c.Explain(err)
		}
		all = append(all, one)
	}
	return all, c.Explain(rows.Err())
}

// Texts returns the rows of a finished query, with an empty text for null.
func (c *Conn) Texts(ctx context.Context, query string, args ...any) ([][]string, error) {
	return Collect(ctx, c, query, args, func(rows *sql.Rows, row *[]string) (err error) {
		_, *row, err = ScanTexts(rows)
		return err
	})
}

// ScanTexts returns a row's names and values.
func ScanTexts(rows *sql.Rows) (names, texts []string, err error) {
	names, _ = rows.Columns()
	values, dest := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		dest[i] = &values[i]
	}
	err = rows.Scan(dest...)
	for _, value := range values {
		texts = append(texts, value.String)
	}
	return names, texts, err
}

// OneColumn is a read for Collect.
func OneColumn[T any](rows *sql.Rows, into *T) error { return rows.Scan(into) }

// Explain says which database an error is from.
func (c *Conn) Explain(err error) error {
	switch {
	case err == nil:
		return nil
	case sqliteCode(err) == sqliteBusy:
		return api.Errorf(api.CodeUnavailable, "the database %s has been locked for over %s. "+
			"SQLite cannot evict a connection: let that process finish, or end it", c.Address, c.Patience)
	}
	return fmt.Errorf("database %s: %w", c.Address, err)
}

// Script runs SQL of ours as it is written.
func (c *Conn) Script(ctx context.Context, script string, args ...any) error {
	_, err := c.conn.ExecContext(ctx, script, args...)
	return c.Explain(err)
}

// HasTable reports whether one of our own tables exists.
func (c *Conn) HasTable(ctx context.Context, name string) (bool, error) {
	if c.Absent {
		return false, nil
	}
	var found int
	err := c.Scan(ctx, c.countTable, []any{name}, &found)
	return found > 0, err
}
