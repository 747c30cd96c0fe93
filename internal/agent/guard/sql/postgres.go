package sql

import (
	"context"
	"crypto/sha256"
	dbsql "database/sql"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/sql/migration"
)

// lockClass is the first key of our advisory locks: "LFNC". The second is
// lockKey for a resource, or -1 for creating tables. functions.sql has both too.
const lockClass = "1279675971"

const (
	pgLockNotAvailable = "55P03"
	pgCannotConnectNow = "57P03"
	pgTooManyClients   = "53300"
)

var postgresKeyword = regexp.MustCompile(`^(host|hostaddr|port|dbname|user|password|sslmode|service)\s*=`)

// postgres locks with an advisory lock, which the triggers share.
type postgres struct {
	driver.Connector
	address string
}

func postgresFromURL(rest string) (system, error) {
	u, err := parseServerURL("postgres", rest)
	if err != nil {
		return nil, err
	}
	return newPostgres(u.String())
}

func newPostgres(link string) (system, error) {
	cfg, err := pgx.ParseConfig(link)
	if err != nil {
		return nil, errMalformed
	}
	// No named statements, which a pooler would lose between transactions.
	cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
	cfg.RuntimeParams["client_encoding"] = "UTF8"
	address := "postgres://" + net.JoinHostPort(cfg.Host, strconv.Itoa(int(cfg.Port))) + "/" + cfg.Database
	return &postgres{Connector: stdlib.GetConnector(*cfg), address: address}, nil
}

func (p *postgres) traits() traits {
	return traits{
		dialect: migration.Postgres,
		address: p.address,
		prefix:  "leasefence.",
		// CREATE SCHEMA IF NOT EXISTS needs a privilege even where the schema exists.
		schema: "SELECT pg_advisory_xact_lock(" + lockClass + `, -1);
			DO $$ BEGIN CREATE SCHEMA leasefence; EXCEPTION WHEN duplicate_schema OR unique_violation THEN NULL;
				WHEN insufficient_privilege THEN IF to_regnamespace('leasefence') IS NULL THEN RAISE; END IF; END $$;` +
			tablesWith("TEXT", "TEXT", "") + "INSERT INTO {}format VALUES (1) ON CONFLICT DO NOTHING",
		listTables: `SELECT c.relname, format('%I.%I', n.nspname, c.relname) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE c.relkind = 'r' AND c.relpersistence <> 't' AND n.nspname NOT IN ('leasefence', 'pg_catalog', 'information_schema') ORDER BY 2`,
		formatTable:   "SELECT count(*) FROM pg_tables WHERE schemaname = 'leasefence' AND tablename = 'format'",
		endConnection: "SELECT pg_terminate_backend(%d)",
		afterScript:   "RESET SESSION AUTHORIZATION; RESET ROLE",
	}
}

// lockKey is the first 28 bits of the SHA-256 of a resource's key.
func lockKey(resource string) uint32 {
	sum := sha256.Sum256([]byte(resource))
	return binary.BigEndian.Uint32(sum[:]) >> 4
}

// tryLock queues, so that a stream of sharers cannot starve it, but for far
// less than deadlock_timeout. Read committed makes the next query see any seal
// that came before the lock, whatever the database's default.
func (p *postgres) tryLock(ctx context.Context, s *session, keep bool) (bool, error) {
	take := "pg_advisory_xact_lock"
	if keep {
		if err := refusePooler(ctx, s); err != nil {
			return false, err
		}
		take = "pg_advisory_lock"
	}
	err := s.exec(ctx, fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 100; SELECT %s(%s, %d); SET LOCAL lock_timeout TO DEFAULT",
		take, lockClass, lockKey(s.cfg.Resource.Key)))
	if pgCode(err) == pgLockNotAvailable {
		return false, s.exec(ctx, "ROLLBACK")
	}
	return err == nil, err
}

// refusePooler keeps a session's lock and proof off a server connection that
// other clients will get. A pooler gives its clients process ids of its own.
func refusePooler(ctx context.Context, s *session) error {
	var server int64
	if err := s.scan(ctx, "SELECT pg_backend_pid()", nil, &server); err != nil {
		return err
	}
	return s.conn.Raw(func(raw any) error {
		if int64(raw.(*stdlib.Conn).Conn().PgConn().PID()) == server {
			return nil
		}
		return api.Errorf(api.CodeInvalid, "%s is a connection pooler, and a script with no transaction needs one connection throughout: "+
			"use the database's direct URL", s.traits.address)
	})
}

// lockHolders spares a concurrent index build, which would be left invalid.
func (p *postgres) lockHolders(ctx context.Context, s *session) ([]int64, error) {
	return collect(ctx, s, fmt.Sprintf(`SELECT DISTINCT l.pid FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
		WHERE l.locktype = 'advisory' AND l.granted AND l.classid = %s AND l.objid = %d AND l.objsubid = 2 AND l.database = a.datid
		AND a.datname = current_database() AND l.pid <> pg_backend_pid()
		AND NOT COALESCE(a.state = 'active' AND a.query ~* '\m(index|table|partition\s+\S+)\s+concurrently\M', false)`,
		lockClass, lockKey(s.cfg.Resource.Key)), nil, oneColumn[int64])
}

// run uses the extended protocol, in which the server refuses a second
// statement: a COMMIT cannot ride along even if a script was split wrongly.
func (p *postgres) run(ctx context.Context, conn *dbsql.Conn, statement string) error {
	return conn.Raw(func(raw any) error {
		_, err := raw.(*stdlib.Conn).Conn().PgConn().ExecParams(ctx, statement, nil, nil, nil, nil).Close()
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Detail != "" {
			return fmt.Errorf("%w: %s", err, refusal.Detail)
		}
		return err
	})
}

func (p *postgres) present(ctx context.Context, s *session, fence guard.Fence, keep bool) error {
	return s.exec(ctx, "SELECT set_config(?, ?, ?)", s.proofSetting(), proof(fence), !keep)
}

func (p *postgres) answered(err error) bool {
	code := pgCode(err)
	return code != "" && code != pgCannotConnectNow && code != pgTooManyClients
}

func pgCode(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// proofSetting is where the triggers look for a proof. Each resource has its
// own, so that one session can carry several leases.
func (g *Guard) proofSetting() string {
	return fmt.Sprintf("leasefence.proof_%d", lockKey(g.cfg.Resource.Key))
}

func proof(fence guard.Fence) string { return fence.Token.String() + ":" + fence.Secret }

// Options returns the words for PGOPTIONS with which any PostgreSQL client
// passes the triggers, or nothing for another system.
func (g *Guard) Options(fence guard.Fence) string {
	if g.Dialect() != migration.Postgres {
		return ""
	}
	return "-c " + g.proofSetting() + "=" + proof(fence)
}
