package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/database/dburl"
	"github.com/leasefence/leasefence/internal/migration"
)

// LockClass is the first key of our advisory locks: "LFNC". The second is
// LockKey for a resource, or -1 for creating tables. functions.sql has both too.
const LockClass = "1279675971"

const (
	pgLockNotAvailable = "55P03"
	pgTerminated       = "57P01"
	pgCannotConnectNow = "57P03"
	pgTooManyClients   = "53300"

	// InsufficientPrivilege is a PostgresCode.
	InsufficientPrivilege = "42501"
)

// pgBadOption are the codes with which a server or a pooler refuses a parameter at login.
var pgBadOption = []string{"42704", "42602", "55P02", "08P01"}

// postgres locks with an advisory lock, which the triggers share.
type postgres struct {
	config      atomic.Pointer[pgx.ConnConfig]
	requiresTLS bool
}

func (db *DB) openPostgres(u *dburl.URL) error {
	cfg, err := u.Postgres()
	if err != nil {
		return err
	}
	// No named statements, which a pooler would lose between transactions.
	cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
	cfg.RuntimeParams["client_encoding"] = "UTF8"
	p := &postgres{requiresTLS: u.MayVerify()}
	p.config.Store(cfg)
	db.system, db.Login = p, Login{net.JoinHostPort(cfg.Host, strconv.Itoa(int(cfg.Port))), cfg.User, cfg.Database}
	db.Address, db.Prefix = "postgres://"+db.Login.Address+"/"+cfg.Database, "leasefence."
	db.AfterScript = "RESET SESSION AUTHORIZATION; RESET ROLE"
	db.ReachAdvice = "Give every agent the same database user, or grant each pg_signal_backend; only a superuser can end a superuser's session."
	db.countTable = "SELECT count(*) FROM pg_class WHERE relnamespace = to_regnamespace('leasefence') AND relname = ?"
	db.endConnection = "SELECT pg_terminate_backend(%d)"
	return nil
}

func (p *postgres) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

// Connect leaves out each option of the URL that the server does not know, since
// that is the team's tool's. It keeps those that decide where a write lands, or how safely.
func (p *postgres) Connect(ctx context.Context) (driver.Conn, error) {
	for {
		cfg := p.config.Load()
		conn, err := stdlib.GetConnector(*cfg).Connect(ctx)
		refusal, ok := errors.AsType[*pgconn.PgError](err)
		if !ok || !slices.Contains(pgBadOption, refusal.Code) {
			return conn, err
		}
		fewer := cfg.Copy()
		maps.DeleteFunc(fewer.RuntimeParams, func(name, _ string) bool {
			named := strings.Contains(refusal.Message, `"`+name+`"`) || strings.HasSuffix(refusal.Message, ": "+name)
			return named && !strings.HasPrefix(name, "ssl") && !slices.Contains([]string{"options", "search_path", "role"}, name)
		})
		if len(fewer.RuntimeParams) == len(cfg.RuntimeParams) {
			return nil, err
		}
		p.config.Store(fewer)
	}
}

// LockKey is the first 28 bits of the SHA-256 of a resource's key.
func LockKey(resource string) uint32 {
	sum := sha256.Sum256([]byte(resource))
	return binary.BigEndian.Uint32(sum[:]) >> 4
}

// tryLock queues, so that a stream of sharers cannot starve it, but for far
// less than deadlock_timeout. Read committed makes the next query see any seal
// that came before the lock, whatever the database's default.
func (p *postgres) tryLock(ctx context.Context, c *Conn, keys []string, keep bool) (bool, error) {
	take := "pg_advisory_xact_lock"
	if keep {
		// A session's lock and proof must stay off a server connection that other clients will get.
		if pooled, err := c.Pooled(ctx); err != nil || pooled {
			return false, cmp.Or(err, error(api.Errorf(api.CodeInvalid, "%s is a connection pooler, and a script with no transaction needs one "+
				"connection throughout: use the database's direct URL", c.Address)))
		}
		take = "pg_advisory_lock"
	}
	var takes strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&takes, "SELECT %s(%s, %d);", take, LockClass, LockKey(key))
	}
	err := c.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 100;"+takes.String()+"SET LOCAL lock_timeout TO DEFAULT")
	if PostgresCode(err) == pgLockNotAvailable {
		return false, c.Exec(ctx, "ROLLBACK")
	}
	return err == nil, err
}

// lockHolders spares a concurrent index build, which would be left invalid.
func (p *postgres) lockHolders(ctx context.Context, c *Conn, keys []string) ([]int64, error) {
	var ids []string
	for _, key := range keys {
		ids = append(ids, fmt.Sprint(LockKey(key)))
	}
	return Collect(ctx, c, `SELECT DISTINCT l.pid FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
		WHERE l.locktype = 'advisory' AND l.granted AND l.classid = `+LockClass+` AND l.objid IN (`+strings.Join(ids, ", ")+`) AND l.objsubid = 2
		AND l.database = a.datid AND a.datname = current_database() AND l.pid <> pg_backend_pid() AND NOT `+pgBuildsIndex, nil, OneColumn[int64])
}

// Run runs one of the user's statements. On PostgreSQL it uses the extended protocol, in which the
// server refuses a second statement: a COMMIT cannot ride along even if a script was split wrongly.
func (c *Conn) Run(ctx context.Context, statement string) error {
	if c.Dialect != migration.Postgres {
		_, err := c.conn.ExecContext(ctx, statement)
		return err
	}
	return c.conn.Raw(func(raw any) error {
		_, err := raw.(*stdlib.Conn).Conn().PgConn().ExecParams(ctx, statement, nil, nil, nil, nil).Close()
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Detail != "" {
			return fmt.Errorf("%w: %s", err, refusal.Detail)
		}
		return err
	})
}

// PostgresCode returns the SQLSTATE of an error from PostgreSQL, or nothing.
func PostgresCode(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}
