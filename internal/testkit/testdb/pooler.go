package testdb

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/leasefence/leasefence/internal/testkit"
)

// Pooled starts PgBouncer in transaction mode before this PostgreSQL database,
// with one server connection for all clients, and returns its URL.
func (db *DB) Pooled() string { return db.behindPgBouncer("transaction", 1) }

// Relayed is Pooled in session mode, where a client keeps its server connection
// and yet is told a process id that is not the server's.
func (db *DB) Relayed() string { return db.behindPgBouncer("session", 10) }

func (db *DB) behindPgBouncer(mode string, size int) string {
	tb := db.tb
	tb.Helper()
	program := testkit.Program(tb, "PgBouncer", "pgbouncer", "pgbouncer", "/usr/sbin/pgbouncer")
	u := db.parsed()
	port, settings := testkit.FreePort(tb), postgres.path(newName("pooler")+".ini")
	if err := os.WriteFile(settings, fmt.Appendf(nil, `[databases]
%s = host=127.0.0.1 port=%d user=admin password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = %s
default_pool_size = %d
`, u.Path[1:], postgres.port, Password, port, mode, size), 0o644); err != nil {
		tb.Fatal(err)
	}
	testkit.Start(tb, postgres.command(program, settings))
	u.Host = net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	testkit.Eventually(tb, "PgBouncer to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", u.Host)
		return err == nil && conn.Close() == nil
	})
	return u.String()
}
