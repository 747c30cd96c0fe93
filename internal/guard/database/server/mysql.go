package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/leasefence/leasefence/internal/guard/database/dburl"
)

const (
	mysqlTooManyClients = 1040
	mysqlShuttingDown   = 1053
	mysqlInterrupted    = 1317
	mysqlKilled         = 1927
	mysqlSyntax         = 1064
)

// mysqlAtLimit are the codes for too many connections, on the server or of one user.
var mysqlAtLimit = []uint16{mysqlTooManyClients, 1203, 1226}

// mysqlNotOfSession are the codes for a variable that is unknown, global, or read-only in a session.
var mysqlNotOfSession = []uint16{1193, 1229, 1238, 1621}

// mysqlServer locks with named locks, because its DDL commits by itself.
type mysqlServer struct {
	driver.Connector
	// config is the URL's, and own is for our connections.
	config, own *mysql.Config
	// variables are the URL's options that the driver does not know.
	variables map[string]string
}

func (db *DB) openMySQL(u *dburl.URL) error {
	cfg, err := u.MySQL()
	if err != nil {
		return err
	}
	m := &mysqlServer{config: cfg, variables: cfg.Params}
	// Without autocommit, the fence could be read from a snapshot older than the lock.
	cfg.MultiStatements, cfg.Logger, cfg.Params = true, &mysql.NopLogger{}, map[string]string{"autocommit": "1"}
	if m.own = cfg.Clone(); cfg.TLS == nil && cfg.Net != "unix" && !u.RefusesTLS() {
		// As the servers' own clients do, since a server may insist on it.
		m.own.TLSConfig = "preferred"
	}
	if m.Connector, err = mysql.NewConnector(m.own); err != nil {
		return errors.New("has options that do not go together")
	}
	db.system, db.Login, db.Address = m, Login{cfg.Addr, cfg.User, cfg.DBName}, "mysql://"+cfg.Addr+"/"+cfg.DBName
	// With the database's name, in case a script says USE.
	db.Prefix = "`" + strings.ReplaceAll(cfg.DBName, "`", "``") + "`.leasefence_"
	db.AfterScript = "UNLOCK TABLES; SET autocommit = 1; SET NAMES utf8mb4"
	db.ReachAdvice = "Give every agent the same database user, or grant each CONNECTION ADMIN."
	db.countTable = "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = CONCAT('leasefence_', ?)"
	db.endConnection = "KILL CONNECTION %d"
	return nil
}

// Connect sets the URL's options that are variables of a session. The others are
// the team's tool's, but for a mistyped TLS option, which must not pass in silence.
func (m *mysqlServer) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := m.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(m.variables)) {
		if strings.EqualFold(name, "autocommit") {
			continue
		}
		err := setVariable(ctx, conn.(driver.ExecerContext), name, m.variables[name])
		if err != nil && (!slices.Contains(mysqlNotOfSession, mysqlCode(err)) || strings.HasPrefix(name, "ssl")) {
			return nil, errors.Join(fmt.Errorf("the URL's option %.40q: %w", name, err), conn.Close())
		}
	}
	return conn, nil
}

// setVariable takes the value as SQL, as Go's driver does, or else as plain text, as the others do.
func setVariable(ctx context.Context, server driver.ExecerContext, name, value string) error {
	variable := "@@SESSION.`" + strings.ReplaceAll(name, "`", "``") + "`"
	// A strict server finds fault with a value before it says that no session may set it.
	if _, err := server.ExecContext(ctx, "SET "+variable+" = "+variable, nil); err != nil {
		return err
	}
	_, err := server.ExecContext(ctx, "SET "+variable+" = "+value, nil)
	if mysqlCode(err) == mysqlSyntax {
		_, err = server.ExecContext(ctx, fmt.Sprintf("SET %s = _utf8mb4 X'%x'", variable, value), nil)
	}
	return err
}

// lockName is server-wide and at most 64 characters. The database's name is
// folded because some servers fold it too.
func (m *mysqlServer) lockName(key string) string {
	sum := sha256.Sum256([]byte(strings.ToLower(m.config.DBName) + "\x00" + key))
	return fmt.Sprintf("leasefence:%x", sum[:20])
}

func (m *mysqlServer) tryLock(ctx context.Context, c *Conn, keys []string, _ bool) (bool, error) {
	for _, key := range keys {
		var locked sql.NullBool
		// MySQL counts the wait in whole seconds.
		if err := c.Scan(ctx, "SELECT GET_LOCK(?, 1)", []any{m.lockName(key)}, &locked); err != nil || !locked.Bool {
			return false, cmp.Or(err, c.Unlock(ctx))
		}
		c.named = append(c.named, m.lockName(key))
	}
	return true, c.Exec(ctx, "START TRANSACTION")
}

func (m *mysqlServer) lockHolders(ctx context.Context, c *Conn, keys []string) (ids []int64, _ error) {
	for _, key := range keys {
		var id sql.NullInt64
		if err := c.Scan(ctx, "SELECT IS_USED_LOCK(?)", []any{m.lockName(key)}, &id); err != nil {
			return nil, err
		}
		if id.Valid {
			ids = append(ids, id.Int64)
		}
	}
	return ids, nil
}

func mysqlCode(err error) uint16 {
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return refusal.Number
	}
	return 0
}
