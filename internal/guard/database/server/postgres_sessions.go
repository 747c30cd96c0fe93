package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql/driver"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/leasefence/leasefence/internal/guard/database/dburl"
	"github.com/leasefence/leasefence/internal/guard/database/proxy"
	"github.com/leasefence/leasefence/internal/migration"
)

// A session has its mark twice, since each outlasts what removes the other: in its
// application_name, which SET replaces, and in shared advisory locks, which DISCARD ALL
// drops. A lock's first key is the scope and a place in the mark, and its second the digits there.
// The proxy puts it before a request that could drop both, and gives a prepared transaction the same
// keys as one number, since that cannot keep a lock which its session has too.
//
// Every run sends these queries on a new connection, where each operator, join and sort costs more
// to look up than the whole query does to run. So they fetch plain rows, which are sifted here.

const (
	pgNoSuchDatabase = "3D000"
	pgLockDigits     = 8

	// pgBuildsIndex is true of a session that would leave an invalid index or a half-detached
	// partition if it were ended. The server reports only the middle of a build, and the rest
	// shows in a statement's first words.
	pgBuildsIndex = `(a.pid IN (SELECT pid FROM pg_stat_progress_create_index WHERE command LIKE '%CONCURRENTLY')
		OR COALESCE(a.state = 'active' AND a.query ~* ('^(\s|--[^\n]*\n|/\*([^*]|\*+[^*/])*\*+/)*'
			|| '((create|create\s+unique|drop)\s+index|reindex\s+\w+|alter\s+table\s[\w\s".]*\sdetach\s+partition\s[\w\s".]*)\s+concurrently\M'), false))`
)

// identify adds to the cluster's number what tells its physical copies apart: the
// port on one machine, and the branch on Neon. A host may keep that number to itself.
func (p *postgres) identify(ctx context.Context, c *Conn) (id identity, err error) {
	const query = "SELECT %s, current_database(), pg_backend_pid(), current_setting('max_prepared_transactions')"
	dest := []any{&id.server, &id.database, &id.process, &id.maxPrepared}
	err = c.Scan(ctx, fmt.Sprintf(query, "concat((pg_control_system()).system_identifier, ' ', current_setting('port'), "+
		"' ', current_setting('neon.timeline_id', true))"), nil, dest...)
	if err != nil && Answered(err) {
		err = c.Scan(ctx, fmt.Sprintf(query, "?::text"), []any{c.Login.Canonical().identity().server}, dest...)
	}
	return id, err
}

func pgMarkName(scope uint32) string { return fmt.Sprintf("leasefence:%08x:", scope) }

func (p *postgres) upstream(ctx context.Context, c *Conn, scope uint32, mark Mark, options string) (Upstream, error) {
	if pooled, err := c.Pooled(ctx); err != nil || pooled {
		return Upstream{}, err
	}
	var locks, claims []string
	digits := mark.digits()
	for place := range markDigits / pgLockDigits {
		key, _ := strconv.ParseUint(digits[place*pgLockDigits:][:pgLockDigits], 16, 32)
		class := int64(scope<<2) | int64(place)
		locks = append(locks, fmt.Sprintf("pg_catalog.pg_advisory_lock_shared(%d, '%d'::integer)", class, int32(key)))
		claims = append(claims, fmt.Sprintf("pg_catalog.pg_advisory_xact_lock_shared(%d)", class<<32|int64(key)))
	}
	name := pgMarkName(scope) + digits
	secured, _ := rawPostgres(c).Conn().(*tls.Conn)
	config, trust := tighten(&p.config.Load().Config, secured, p.requiresTLS)
	return Upstream{Trust: trust, Server: &proxy.Postgres{
		Config: config, Options: options, OfferTLS: secured != nil || trust != dburl.TrustNone,
		Name: name, Mark: "SELECT " + strings.Join(locks, ", "), Claim: "SELECT " + strings.Join(claims, ", "),
		Rename: fmt.Sprintf("pg_catalog.set_config('application_name', left(rtrim('%s ' || "+
			"ltrim(replace(current_setting('application_name'), '%[1]s', ''))), 63), false)", name),
	}}, nil
}

// pgLocked reads the marks in advisory locks, from a query of who has each and of its two keys.
func pgLocked(ctx context.Context, c *Conn, scope uint32, query string) (map[string]string, error) {
	rows, err := c.Texts(ctx, query)
	digits := map[string]string{}
	for place := range markDigits / pgLockDigits {
		for _, row := range rows {
			if key, _ := strconv.ParseUint(row[2], 10, 32); row[1] == fmt.Sprint(scope<<2|uint32(place)) {
				digits[row[0]] += fmt.Sprintf("%08x", key)
			}
		}
	}
	return digits, err
}

// marked reads the locks first: a session that has none then shows another mark until it is marked, and so checked, again.
func (p *postgres) marked(ctx context.Context, c *Conn, scope uint32) (sessions []Session, _ error) {
	locked, unlisted := pgLocked(ctx, c, scope, "SELECT pid, classid, objid FROM pg_lock_status() WHERE objsubid = '2'")
	rows, err := c.Texts(ctx, "SELECT pid, backend_start::text, application_name, query FROM pg_stat_get_activity(NULL)")
	for _, row := range rows {
		for _, text := range []string{pgMarkName(scope) + locked[row[0]], row[2], strings.TrimPrefix(row[3], "/*")} {
			digits, ours := strings.CutPrefix(text, pgMarkName(scope))
			if mark, ok := parseMark(digits[:min(len(digits), markDigits)]); ours && ok {
				pid, _ := strconv.ParseInt(row[0], 10, 64)
				sessions = append(sessions, Session{Mark: mark, ID: pid, started: row[1]})
				break
			}
		}
	}
	return sessions, cmp.Or(unlisted, err)
}

// end finds no start time where the session is another role's.
func (p *postgres) end(ctx context.Context, c *Conn, s Session) error {
	return c.Exec(ctx, "SELECT CASE WHEN NOT "+pgBuildsIndex+" THEN pg_terminate_backend(a.pid) END FROM pg_stat_activity a "+
		"WHERE a.pid = ? AND COALESCE(a.backend_start::text, '') = ?", s.ID, s.started)
}

// Prepared is a prepared transaction, which belongs to no session. Its token is zero unless the proxy marked it.
type Prepared struct {
	Mark
	Name string
}

// Prepared lists the database's prepared transactions, with the marks of one namespace.
func (c *Conn) Prepared(ctx context.Context, namespace string) (all []Prepared, _ error) {
	if id, err := c.identity(ctx); err != nil || id.maxPrepared == 0 || c.Absent {
		return nil, err
	}
	if rows, err := c.Texts(ctx, "SELECT gid FROM pg_prepared_xact()"); rows == nil {
		return nil, err
	}
	scope, _ := c.scope(ctx, namespace)
	marks, unmarked := pgLocked(ctx, c, scope, `SELECT x.transactionid, l.classid, l.objid FROM pg_locks l JOIN pg_locks x USING (virtualtransaction)
		WHERE l.pid IS NULL AND l.objsubid = 1 AND x.pid IS NULL AND x.locktype = 'transactionid'`)
	rows, err := c.Texts(ctx, "SELECT gid, transaction FROM pg_prepared_xacts WHERE database = current_database() ORDER BY prepared")
	for _, row := range rows {
		mark, _ := parseMark(marks[row[1]])
		all = append(all, Prepared{Mark: mark, Name: row[0]})
	}
	return all, cmp.Or(unmarked, err)
}

// RollBack undoes one.
func (c *Conn) RollBack(ctx context.Context, p Prepared) error {
	return c.Script(ctx, "ROLLBACK PREPARED E'"+strings.NewReplacer(`\`, `\\`, "'", "''").Replace(p.Name)+"'")
}

// rawPostgres is only for looking at the connection, or for ending it.
func rawPostgres(c *Conn) (conn *pgconn.PgConn) {
	_ = c.conn.Raw(func(raw any) error {
		conn = raw.(*stdlib.Conn).Conn().PgConn()
		return nil
	})
	return conn
}

// terminate waits for the server to hang up, which it does after it has freed the session's place.
func terminate(c *Conn) {
	if conn := rawPostgres(c); conn != nil {
		goodbye, _ := new(pgproto3.Terminate).Encode(nil)
		_ = conn.Conn().SetDeadline(time.Now().Add(time.Second))
		_, _ = conn.Conn().Write(goodbye)
		_, _ = io.Copy(io.Discard, conn.Conn())
	}
}

// Pooled reports whether clients share their PostgreSQL sessions, so that none can be
// ended by itself. It goes by what the connections do. A made-up process id alone
// proves nothing, since some hosts announce one for a direct connection.
func (c *Conn) Pooled(ctx context.Context) (bool, error) {
	if c.Dialect != migration.Postgres || c.Absent {
		return false, nil
	}
	id, err := c.identity(ctx)
	if err != nil || id.process == int64(rawPostgres(c).PID()) {
		return false, err
	}
	other, err := c.Connect(ctx)
	if err != nil {
		return false, err
	}
	defer other.Close()
	ctx, cancel := context.WithTimeout(ctx, c.Patience)
	defer cancel()
	// A pooler hands out the connection that was used last, or each in turn.
	pids := map[*Conn]int64{c: id.process}
	for _, asker := range []*Conn{c, other, c, other, other} {
		var pid int64
		if err := asker.Scan(ctx, "SELECT pg_backend_pid()", nil, &pid); err != nil {
			return false, err
		}
		before, asked := pids[asker]
		if pids[asker] = pid; asked && pid != before || pids[other] == id.process {
			return true, nil
		}
	}
	return false, nil
}

func (p *postgres) beside() driver.Connector {
	cfg := p.config.Load().Copy()
	cfg.Database = "postgres"
	return stdlib.GetConnector(*cfg)
}
