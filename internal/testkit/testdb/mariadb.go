package testdb

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the "mysql" driver

	"github.com/leasefence/leasefence/internal/testkit"
)

var mariadb server

// MariaDB returns an empty MariaDB database.
func MariaDB(tb testing.TB) *DB {
	tb.Helper()
	daemon := testkit.Program(tb, "MariaDB", "mariadb-server", "mariadbd", "/usr/sbin/mariadbd")
	install := testkit.Program(tb, "MariaDB", "mariadb-server", "mariadb-install-db")
	s := &mariadb
	dsn := func(database string) string {
		return fmt.Sprintf("admin:%s@tcp(127.0.0.1:%d)/%s?multiStatements=true", Password, s.port, database)
	}
	s.ensure(tb, func() error {
		grant := fmt.Sprintf("GRANT ALL ON *.* TO admin@'127.0.0.1' IDENTIFIED BY '%s' WITH GRANT OPTION;\n", Password)
		if err := os.WriteFile(s.path("init.sql"), []byte(grant), 0o644); err != nil {
			return err
		}
		options := []string{
			"--no-defaults", "--datadir=" + s.path("data"), "--skip-name-resolve", "--innodb-log-file-size=8M",
			"--innodb-buffer-pool-size=32M", "--innodb-file-per-table=0", "--innodb-use-native-aio=0",
		}
		noSync := []string{"--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"}
		if err := s.prepare(install, slices.Concat(options, noSync, []string{"--skip-test-db"})...); err != nil {
			return err
		}
		if os.Getenv("LEASEFENCE_TEST_FSYNC") != "on" {
			options = append(options, noSync...)
		}
		return s.serve("mysql", dsn(""), "KILL", append(append([]string{daemon}, options...),
			"--ssl-cert="+s.path("cert.pem"), "--ssl-key="+s.path("key.pem"),
			"--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.port), "--socket=socket", "--init-file="+s.path("init.sql"))...)
	})
	name := s.createDatabase(tb)
	return open(tb, KindMariaDB, fmt.Sprintf("mysql://admin:%s@127.0.0.1:%d/%s", Password, s.port, name), "mysql", dsn(name))
}
