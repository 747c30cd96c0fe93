package server

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"

	"github.com/leasefence/leasefence/internal/guard/database/dburl"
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
	dburl.File
}

func (db *DB) openSQLite(u *dburl.URL, cfg Config) error {
	file, err := u.SQLite(cfg.Root, cfg.Dir)
	if err != nil {
		return err
	}
	file.Options.Set("_busy_timeout", fmt.Sprint(cfg.Patience.Milliseconds()))
	connector, err := sqlite.NewConnector("file:" + (&url.URL{Path: filepath.ToSlash(file.Path)}).EscapedPath() + "?" + file.Options.Encode())
	if err != nil {
		return errors.New("has malformed options")
	}
	db.system, db.Address, db.Doubt = &sqliteFile{Connector: connector, File: file}, "sqlite:"+file.Path, file.Doubt
	db.Prefix, db.AfterScript = "main.leasefence_", "PRAGMA query_only = OFF"
	db.countTable = "SELECT count(*) FROM sqlite_master WHERE name = 'leasefence_' || ?"
	return nil
}

func (f *sqliteFile) identify(context.Context, *Conn) (identity, error) {
	path, err := filepath.EvalSymlinks(f.Path)
	if err != nil {
		folder, _ := filepath.EvalSymlinks(filepath.Dir(f.Path))
		path = filepath.Join(cmp.Or(folder, filepath.Dir(f.Path)), filepath.Base(f.Path))
	}
	return identity{server: onThisMachine(""), database: filepath.ToSlash(path)}, nil
}

func (f *sqliteFile) absent() bool {
	_, err := os.Stat(f.Path)
	return errors.Is(err, fs.ErrNotExist)
}

func (f *sqliteFile) tryLock(ctx context.Context, c *Conn, _ []string, keep bool) (bool, error) {
	wait := func(limit time.Duration) error {
		return c.Exec(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d", limit.Milliseconds()))
	}
	if err := wait(sqliteMoment); err != nil {
		return false, err
	}
	_, begun := c.conn.ExecContext(ctx, "BEGIN IMMEDIATE")
	if err := wait(c.Patience); err != nil || sqliteCode(begun) == sqliteBusy {
		return false, err
	}
	if begun != nil {
		return false, c.Explain(begun)
	}
	free, err := f.trySideLock(c, keep)
	if err != nil || free {
		return free, err
	}
	defer time.Sleep(sqliteMoment)
	return false, c.Exec(ctx, "ROLLBACK")
}

// trySideLock extends the write lock over a script with no transaction. The
// file is made and locked only under the write lock, and never removed, so
// whoever holds the write lock and finds no file has no rival.
func (f *sqliteFile) trySideLock(c *Conn, keep bool) (bool, error) {
	path, err := filepath.EvalSymlinks(f.Path)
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
		c.sideLock = lock
	}
	return locked, err
}

func sqliteCode(err error) int {
	if refusal, ok := errors.AsType[*sqlite.Error](err); ok {
		return refusal.Code() & 0xff
	}
	return 0
}
