package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// The lease table has no history and no queue. A row outlives its lease, so that its token only rises.
const (
	createLeases = `CREATE TABLE IF NOT EXISTS leases (
		resource text PRIMARY KEY, holder text, token bigint NOT NULL, expires timestamptz NOT NULL, claim text)`
	acquireLease = `INSERT INTO leases VALUES ($1, $2, 1, now() + interval '1 minute')
		ON CONFLICT (resource) DO UPDATE SET holder = $2, token = leases.token + 1, expires = excluded.expires
		WHERE leases.holder IS NULL OR leases.expires < now() RETURNING token`
	whileHeld    = ` WHERE resource = $1 AND token = $2 AND holder IS NOT NULL`
	renewLease   = `UPDATE leases SET expires = now() + interval '1 minute'` + whileHeld
	claimLease   = `UPDATE leases SET expires = now() + interval '1 minute', claim = 'edit'` + whileHeld
	releaseLease = `UPDATE leases SET holder = NULL` + whileHeld
)

// nobody runs PostgreSQL for root, whom it refuses.
const nobody = 65534

// durablePostgres makes a cluster in dir, and returns its server. Its defaults sync every commit.
func durablePostgres(ctx context.Context, dir, address string) (*process, error) {
	initdb, err := findInitdb()
	if err != nil {
		return nil, err
	}
	var user *syscall.Credential
	if os.Geteuid() == 0 {
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	data := filepath.Join(dir, "data")
	cmd := exec.CommandContext(ctx, initdb, "--pgdata", data, "--username", "bench", "--auth", "trust", "--no-locale")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{}, &syscall.SysProcAttr{Credential: user}
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	host, port, _ := net.SplitHostPort(address)
	return &process{
		address: address, log: filepath.Join(dir, "server.log"), user: user,
		argv: []string{
			filepath.Join(filepath.Dir(initdb), "postgres"), "-D", data, "-h", host, "-p", port, "-k", "",
			"-c", "fsync=on", "-c", "synchronous_commit=on", "-c", "max_connections=200",
		},
		ready: func(ctx context.Context) bool {
			db, err := pgx.Connect(ctx, postgresURL(address))
			if err != nil {
				return false
			}
			defer func() { _ = db.Close(ctx) }()
			_, err = db.Exec(ctx, createLeases)
			return err == nil
		},
	}, nil
}

// findInitdb looks where Debian keeps it too, which is not on PATH.
func findInitdb() (string, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	for _, candidate := range slices.Backward(append(debian, "initdb")) {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.EvalSymlinks(path)
		}
	}
	return "", errors.New("PostgreSQL's initdb was not found: install postgresql, or leave postgres out of -systems")
}

func postgresURL(address string) string {
	return "postgres://bench@" + address + "/postgres?sslmode=disable"
}

// tableHolder is one connection to the lease table. It closes with its context.
type tableHolder struct {
	db             *pgx.Conn
	name, resource string
	token          int64
}

func newTableHolder(ctx context.Context, s *system, n int) (holder, error) {
	db, err := pgx.Connect(ctx, postgresURL(s.server().address))
	if err != nil {
		return nil, err
	}
	// Statements take no context, since pgx would watch it for each of them, and be slower than it need be.
	socket := db.PgConn().Conn()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return &tableHolder{db: db, name: fmt.Sprint("agent-", n)}, nil
}

func (h *tableHolder) acquire(resource string, _ bool) (int64, error) {
	h.resource = resource
	if err := h.db.QueryRow(context.Background(), acquireLease, resource, h.name).Scan(&h.token); err != nil {
		return 0, fmt.Errorf("acquiring %s: %w", resource, err)
	}
	return h.token, nil
}

func (h *tableHolder) renew() error   { return h.update(renewLease) }
func (h *tableHolder) claim() error   { return h.update(claimLease) }
func (h *tableHolder) release() error { return h.update(releaseLease) }

func (h *tableHolder) update(statement string) error {
	changed, err := h.db.Exec(context.Background(), statement, h.resource, h.token)
	if err == nil && changed.RowsAffected() != 1 {
		return fmt.Errorf("the lease on %s no longer has token %d", h.resource, h.token)
	}
	return err
}
