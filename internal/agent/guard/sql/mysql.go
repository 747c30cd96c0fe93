package sql

import (
	"cmp"
	"context"
	"crypto/sha256"
	dbsql "database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/sql/migration"
)

const (
	mysqlTooManyClients = 1040
	mysqlShuttingDown   = 1053
	mysqlInterrupted    = 1317
	mysqlKilled         = 1927
)

// mysqlNetwork finds the Go driver's own form, user:password@tcp(host)/name.
var mysqlNetwork = regexp.MustCompile(`(^|@)(tcp|unix)\(.*\)/`)

// mysqlServer locks with a named lock, because its DDL commits by itself.
type mysqlServer struct {
	driver.Connector
	address, database string
}

func newMySQL(rest string) (system, error) {
	cfg, err := mysqlConfig(rest)
	if err != nil {
		return nil, errMalformed
	}
	if cfg.DBName == "" {
		return nil, errors.New("names no database")
	}
	cfg.MultiStatements, cfg.Logger = true, &mysql.NopLogger{}
	if cfg.Params == nil {
		cfg.Params = map[string]string{}
	}
	// Otherwise the fence could be read from a snapshot older than the lock.
	cfg.Params["autocommit"] = "1"
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, errMalformed
	}
	return &mysqlServer{Connector: connector, address: "mysql://" + cfg.Addr + "/" + cfg.DBName, database: cfg.DBName}, nil
}

func mysqlConfig(rest string) (*mysql.Config, error) {
	if mysqlNetwork.MatchString(rest) {
		cfg, err := mysql.ParseDSN(rest)
		if err == nil {
			maps.DeleteFunc(cfg.Params, func(name, _ string) bool { return strings.HasPrefix(name, "x-") })
		}
		return cfg, err
	}
	u, err := parseServerURL("mysql", rest)
	if err != nil {
		return nil, err
	}
	cfg, err := mysql.ParseDSN("tcp(" + net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "3306")) + ")/?" + u.RawQuery)
	if err != nil {
		return nil, err
	}
	cfg.User, cfg.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	cfg.Passwd, _ = u.User.Password()
	return cfg, nil
}

func (m *mysqlServer) traits() traits {
	return traits{
		dialect: migration.MySQL,
		address: m.address,
		// With the database's name, in case a script says USE.
		prefix: "`" + strings.ReplaceAll(m.database, "`", "``") + "`.leasefence_",
		schema: tablesWith("VARBINARY(3000)", "LONGTEXT", " ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4") +
			"INSERT IGNORE INTO {}format VALUES (1)",
		listTables: "SELECT table_name, CONCAT('`', REPLACE(table_name, '`', '``'), '`') FROM information_schema.tables " +
			"WHERE table_schema = DATABASE() ORDER BY 1",
		formatTable:   "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'leasefence_format'",
		endConnection: "KILL CONNECTION %d",
		afterScript:   "UNLOCK TABLES; SET autocommit = 1; SET NAMES utf8mb4",
	}
}

// lockName is server-wide and at most 64 characters. The database's name is
// folded because some servers fold it too.
func (m *mysqlServer) lockName(s *session) string {
	sum := sha256.Sum256([]byte(strings.ToLower(m.database) + "\x00" + s.cfg.Resource.Key))
	return fmt.Sprintf("leasefence:%x", sum[:20])
}

func (m *mysqlServer) tryLock(ctx context.Context, s *session, _ bool) (bool, error) {
	var locked dbsql.NullBool
	// MySQL counts the wait in whole seconds.
	if err := s.scan(ctx, "SELECT GET_LOCK(?, 1)", []any{m.lockName(s)}, &locked); err != nil || !locked.Bool {
		return false, err
	}
	return true, s.exec(ctx, "START TRANSACTION")
}

func (m *mysqlServer) lockHolders(ctx context.Context, s *session) ([]int64, error) {
	var id dbsql.NullInt64
	if err := s.scan(ctx, "SELECT IS_USED_LOCK(?)", []any{m.lockName(s)}, &id); err != nil || !id.Valid {
		return nil, err
	}
	return []int64{id.Int64}, nil
}

func (m *mysqlServer) run(ctx context.Context, conn *dbsql.Conn, statement string) error {
	_, err := conn.ExecContext(ctx, statement)
	return err
}

func (m *mysqlServer) present(context.Context, *session, guard.Fence, bool) error { return nil }

func (m *mysqlServer) answered(err error) bool {
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && !slices.Contains([]uint16{mysqlTooManyClients, mysqlShuttingDown, mysqlInterrupted, mysqlKilled}, refusal.Number)
}
