// Package testdb gives each test an empty database on a real PostgreSQL,
// MariaDB or SQLite. A server starts on first use, on loopback and in a temp
// folder, and ends with the test binary, so no TestMain is needed. Only tests
// import it.
package testdb

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"

	_ "modernc.org/sqlite" // the "sqlite" driver
)

// Kind names a database system.
type Kind string

// The systems that tests run against.
const (
	KindPostgres Kind = "postgres"
	KindMariaDB  Kind = "mariadb"
	KindSQLite   Kind = "sqlite"
)

// Password is in the URL of every server database, so that a test can look for
// it in output.
const Password = "pw-of-the-test-db"

// DB is one test's database.
type DB struct {
	Kind Kind
	// URL is what a user would put in DATABASE_URL. It has every privilege.
	URL string
	// Pool is a connection that goes around every guard.
	Pool *sql.DB

	tb testing.TB
}

var lastName atomic.Int64

func newName(prefix string) string { return fmt.Sprintf("%s_%d", prefix, lastName.Add(1)) }

// Each runs test as a subtest on a new database of each kind.
func Each(t *testing.T, test func(t *testing.T, db *DB)) {
	t.Helper()
	t.Run(string(KindPostgres), func(t *testing.T) { test(t, Postgres(t)) })
	t.Run(string(KindMariaDB), func(t *testing.T) { test(t, MariaDB(t)) })
	t.Run(string(KindSQLite), func(t *testing.T) { test(t, SQLite(t)) })
}

// SQLite returns a database whose file does not exist yet.
func SQLite(tb testing.TB) *DB {
	tb.Helper()
	path := filepath.ToSlash(filepath.Join(tb.TempDir(), "test.db"))
	return open(tb, KindSQLite, "sqlite:"+path, "sqlite", path+"?_pragma=busy_timeout(60000)")
}

func open(tb testing.TB, kind Kind, url, driver, dsn string) *DB {
	tb.Helper()
	pool, err := sql.Open(driver, dsn)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = pool.Close() })
	return &DB{Kind: kind, URL: url, Pool: pool, tb: tb}
}

// Exec runs SQL, and fails the test on an error.
func (db *DB) Exec(query string, args ...any) {
	db.tb.Helper()
	if _, err := db.Pool.ExecContext(context.Background(), query, args...); err != nil {
		db.tb.Fatalf("%s: %v", query, err)
	}
}

// Strings returns the one column of a query's rows.
func (db *DB) Strings(query string, args ...any) []string {
	db.tb.Helper()
	rows, err := db.Pool.QueryContext(context.Background(), query, args...)
	if err != nil {
		db.tb.Fatalf("%s: %v", query, err)
	}
	defer func() { _ = rows.Close() }()
	var values []string
	for rows.Next() {
		var value sql.NullString
		if err := rows.Scan(&value); err != nil {
			db.tb.Fatal(err)
		}
		values = append(values, value.String)
	}
	if err := rows.Err(); err != nil {
		db.tb.Fatal(err)
	}
	return values
}

// Columns returns a table's columns in order, or nil if there is no such table.
func (db *DB) Columns(table string) []string {
	db.tb.Helper()
	return db.Strings(map[Kind]string{
		KindPostgres: `SELECT column_name FROM information_schema.columns
			WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position`,
		KindMariaDB: `SELECT column_name FROM information_schema.columns
			WHERE table_schema = database() AND table_name = ? ORDER BY ordinal_position`,
		KindSQLite: `SELECT name FROM pragma_table_info(?) ORDER BY cid`,
	}[db.Kind], table)
}
