package sql

import (
	"context"
	dbsql "database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/sql/migration"
)

const (
	sqliteBusy = 5
	// sqliteMoment is how long one try for the lock takes.
	sqliteMoment = 100 * time.Millisecond
	// sideLockSuffix names the file that a script with no transaction locks.
	sideLockSuffix = "-leasefence.lock"
)

// sqliteFile locks with the database's own write lock.
type sqliteFile struct {
	driver.Connector
	path string
}

func newSQLite(rest string, cfg Config) (system, error) {
	path, query, _ := strings.Cut(rest, "?")
	options, err := url.ParseQuery(query)
	if err != nil {
		return nil, errors.New("has malformed options")
	}
	if path == "" || strings.HasSuffix(path, ":memory:") || options.Get("mode") == "memory" {
		return nil, errors.New("names no file; a database in memory cannot be shared")
	}
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(cfg.Root, path)
	}
	maps.DeleteFunc(options, func(name string, _ []string) bool { return !strings.HasPrefix(name, "_") })
	options.Set("_busy_timeout", fmt.Sprint(cfg.Patience.Milliseconds()))
	connector, err := sqlite.NewConnector("file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() + "?" + options.Encode())
	if err != nil {
		return nil, errors.New("has malformed options")
	}
	return &sqliteFile{Connector: connector, path: path}, nil
}

func (f *sqliteFile) traits() traits {
	return traits{
		dialect:     migration.SQLite,
		address:     "sqlite:" + f.path,
		prefix:      "main.leasefence_",
		schema:      "BEGIN IMMEDIATE;" + tablesWith("TEXT", "TEXT", "") + "INSERT OR IGNORE INTO {}format VALUES (1); COMMIT",
		listTables:  `SELECT name, '"' || replace(name, '"', '""') || '"' FROM sqlite_master WHERE type = 'table' ORDER BY 1`,
		formatTable: "SELECT count(*) FROM sqlite_master WHERE name = 'leasefence_format'",
		afterScript: "PRAGMA query_only = OFF",
	}
}

func (f *sqliteFile) absent() bool {
	_, err := os.Stat(f.path)
	return errors.Is(err, fs.ErrNotExist)
}

func (f *sqliteFile) tryLock(ctx context.Context, s *session, keep bool) (bool, error) {
	wait := func(limit time.Duration) error {
		return s.exec(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d", limit.Milliseconds()))
	}
	if err := wait(sqliteMoment); err != nil {
		return false, err
	}
	_, begun := s.conn.ExecContext(ctx, "BEGIN IMMEDIATE")
	if err := wait(s.cfg.Patience); err != nil || isBusy(begun) {
		return false, err
	}
	if begun != nil {
		return false, s.explain(begun)
	}
	free, err := f.trySideLock(s, keep)
	if err != nil || free {
		return free, err
	}
	defer time.Sleep(sqliteMoment)
	return false, s.exec(ctx, "ROLLBACK")
}

// trySideLock extends the write lock over a script with no transaction. The
// file is made and locked only under the write lock, and never removed, so
// whoever holds the write lock and finds no file has no rival.
func (f *sqliteFile) trySideLock(s *session, keep bool) (bool, error) {
	path, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return false, err
	}
	path += sideLockSuffix
	if _, err := os.Stat(path); !keep && errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	lock := flock.New(path, flock.SetPermissions(0o644))
	locked, err := lock.TryLock()
	if locked {
		s.sideLock = lock
	}
	return locked, err
}

func (f *sqliteFile) lockHolders(context.Context, *session) ([]int64, error) { return nil, nil }

func (f *sqliteFile) run(ctx context.Context, conn *dbsql.Conn, statement string) error {
	_, err := conn.ExecContext(ctx, statement)
	return err
}

func (f *sqliteFile) present(context.Context, *session, guard.Fence, bool) error { return nil }

func (f *sqliteFile) answered(err error) bool {
	_, ok := errors.AsType[*sqlite.Error](err)
	return ok && !isBusy(err)
}

func isBusy(err error) bool {
	refusal, ok := errors.AsType[*sqlite.Error](err)
	return ok && refusal.Code()&0xff == sqliteBusy
}

func (s *session) lockedFile() error {
	return api.Errorf(api.CodeUnavailable, "the database %s has been locked for over %s. SQLite cannot evict a connection: let that process finish, or end it",
		s.traits.address, s.cfg.Patience)
}
