package database

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

// job is a command under run, played by the Go drivers.
type job struct {
	guard.Attachment
	t       *testing.T
	env     map[string]string
	refusal atomic.Value
	wrote   []string
	checks  atomic.Int64
	// beforeCheck, if set, runs between a session's mark and its check.
	beforeCheck atomic.Pointer[func()]
}

func eachServer(t *testing.T, test func(t *testing.T, db *testdb.DB)) {
	t.Helper()
	t.Run("postgres", func(t *testing.T) { test(t, testdb.Postgres(t)) })
	t.Run("mariadb", func(t *testing.T) { test(t, testdb.MariaDB(t)) })
}

func projectWith(root string, env map[string]string, dirs ...string) *project.Project {
	p := &project.Project{Root: root, Getenv: func(name string) string { return env[name] }}
	for _, dir := range dirs {
		p.Resources = append(p.Resources, project.Resource{
			Resource: api.Resource{Name: dir, Key: dir}, Database: &project.Database{URLEnv: "DATABASE_URL", Dir: filepath.Join(root, dir), Proxy: true},
		})
	}
	return p
}

func (h *holder) run() *job {
	t := h.t.(*testing.T)
	t.Helper()
	return startJob(t, projectWith(t.TempDir(), map[string]string{"DATABASE_URL": h.cfg.URL}, h.Resource.Key), h.fence)
}

func startJob(t *testing.T, p *project.Project, fence guard.Fence) *job {
	t.Helper()
	j := &job{t: t, env: map[string]string{}}
	getenv := func(name string) string {
		if value, ok := j.env[name]; ok {
			return value
		}
		return p.Getenv(name)
	}
	targets, err := Kind().All(t.Context(), p)
	must(t, err)
	for _, target := range targets {
		attached, err := target.Attach(t.Context(), guard.Job{
			Fence: fence, Getenv: getenv, Refused: func(err error) { j.refusal.Store(err) },
			Wrote: func(detail string, work api.Work) { j.wrote = append([]string{detail}, work.Versions...) },
			Check: func(context.Context) error {
				j.checks.Add(1)
				if pause := j.beforeCheck.Swap(nil); pause != nil {
					(*pause)()
				}
				return checkLease(t, fence)
			},
		})
		must(t, err)
		for _, pair := range attached.Env {
			name, value, _ := strings.Cut(pair, "=")
			j.env[name] = value
		}
		if j.Warnings = append(j.Warnings, attached.Warnings...); attached.Close != nil {
			if j.Close != nil && j.env["PGPORT"] != "" {
				t.Fatal("one database got two proxies")
			}
			j.Close = attached.Close
			t.Cleanup(func() { j.Close() })
		}
	}
	return j
}

func (j *job) dial(link string) (*server.Conn, error) {
	db, err := server.Open(server.Config{URL: link, Patience: testkit.Patience})
	must(j.t, err)
	conn, err := db.Connect(j.t.Context())
	if err == nil {
		// A statement that still runs would hold up the test.
		j.t.Cleanup(func() { go conn.Close() })
	}
	return conn, err
}

// session connects, and runs statements.
func (j *job) session(statements ...string) *server.Conn {
	j.t.Helper()
	conn, err := j.dial(j.env["DATABASE_URL"])
	must(j.t, err)
	must(j.t, send(conn, statements...))
	return conn
}

func send(conn *server.Conn, statements ...string) error {
	for _, statement := range statements {
		if err := conn.Script(context.Background(), statement); err != nil {
			return err
		}
	}
	return nil
}

func withDatabase(t *testing.T, link, name string) string {
	t.Helper()
	u, err := url.Parse(link)
	must(t, err)
	u.Path = "/" + name
	return u.String()
}

func TestSealEndsEverySessionOfTheEarlierHolder(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		link := db.Ordinary()
		j := newHolder(t, link, "agent-A", 0).grant(33).run()
		if j.Warnings != nil || strings.Contains(fmt.Sprint(j.env), testdb.Password) {
			t.Fatal(j.Warnings, j.env)
		}
		sleep, running := sleepOn(db)
		idle := j.session("CREATE TABLE plans (id integer)", "CREATE DATABASE "+db.Name()+"_shadow")
		open, busy := j.session("BEGIN", "INSERT INTO plans VALUES (1)"), j.session()
		shadow, err := j.dial(withDatabase(t, j.env["DATABASE_URL"], db.Name()+"_shadow"))
		must(t, err)
		must(t, send(shadow, "CREATE TABLE plans (id integer)"))
		inFlight := background(func() error { return send(busy, sleep) })
		testkit.Eventually(t, "the statement to start", running)

		newHolder(t, link, "agent-B", 0).named("db/other").grant(34)
		if running() || <-inFlight == nil || send(open, "COMMIT") == nil || send(idle, "INSERT INTO plans VALUES (2)") == nil || send(shadow, "SELECT 1") == nil {
			t.Fatal("a session outlived the seal")
		}
		_, err = j.dial(j.env["DATABASE_URL"])
		wantText(t, fmt.Sprint(err), "FENCED", "agent-B")
		wantFenced(t, j.refusal.Load().(error), api.ReasonSuperseded)
		if got := db.Strings("SELECT id FROM plans"); got != nil {
			t.Fatalf("%v landed", got)
		}
	})
}

func TestStatementThatOutlivesItsCommandIsEndedToo(t *testing.T) {
	db := testdb.Postgres(t)
	j := newHolder(t, db.URL, "agent-A", 0).grant(33).run()
	sleep, running := sleepOn(db)
	busy := j.session()
	ended := background(func() error { return send(busy, sleep) })
	testkit.Eventually(t, "the statement to start", running)
	j.Close()
	<-ended
	if newHolder(t, db.URL, "agent-B", 0).grant(34); running() {
		t.Fatal("it still runs")
	}
}

func TestReadersEndNoSessionOfEachOtherAndTheNextWriterEndsAll(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		// The writer of another resource has raised this one's row above the readers' token.
		must(t, newHolder(t, db.URL, "writer", 33, "1_a.sql", "").apply())
		must(t, newHolder(t, db.URL, "other", 36).named("db/other").seal())
		var sessions []*server.Conn
		for _, name := range []string{"first", "second"} {
			reader := newHolder(t, db.URL, name, 34)
			reader.fence.Shared = true
			must(t, reader.seal())
			sessions = append(sessions, reader.run().session("CREATE TABLE of_"+name+" (a integer)"))
		}
		must(t, send(sessions[0], "SELECT 1"))
		newHolder(t, db.URL, "writer", 0).grant(40)
		if send(sessions[0], "SELECT 1") == nil || send(sessions[1], "SELECT 1") == nil {
			t.Fatal("a reader outlived the writer's seal")
		}
	})
}

func TestALaterReaderLeavesAnEarlierOneItsSessions(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		newHolder(t, db.URL, "writer", 0).grant(33)
		// A reader seals just above the last writer, and runs with its lease's own token.
		read := func(name string, token api.Token) *job {
			reader := newHolder(t, db.URL, name, 34)
			reader.fence.Shared = true
			must(t, reader.seal())
			reader.fence.Token = token
			return reader.run()
		}
		first := read("first", 50)
		early := first.session("SELECT 1")
		late := read("second", 60).session("SELECT 1")
		must(t, send(early, "SELECT 1"))
		first.session("SELECT 1")
		newHolder(t, db.URL, "writer", 0).grant(70)
		if send(early, "SELECT 1") == nil || send(late, "SELECT 1") == nil {
			t.Fatal("a reader outlived the writer's seal")
		}
	})
}

func TestSealFailsWhereItCannotEndTheOtherUsersSession(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		link := db.Ordinary()
		b := newHolder(t, link, "agent-B", 0).grant(32)
		b.run().Close()
		admin := newHolder(t, db.URL, "agent-A", 0).grant(33).run()
		admin.session()

		b.fence = guard.NewFence("default", "agent-B", 34, "b")
		for range 2 {
			wantError(t, b.seal(), api.CodeUnavailable, "not fenced yet", `(token 33)`, "same database user")
		}
		admin.Close()
		testkit.Eventually(t, "the seal to pass", func() bool { return b.seal() == nil })
	})
}

func TestProxySpeaksTLSAsTheURLAsksAndWantsItsPassword(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		base, _, _ := strings.Cut(db.Ordinary(), "?")
		secured, forms := "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
			[]string{"sslmode=no-verify", "sslmode=require&channel_binding=require", "sslmode=verify-full&sslrootcert=" + db.CAFile()}
		if db.Kind == testdb.KindMariaDB {
			secured = "SELECT variable_value <> '' FROM information_schema.session_status WHERE variable_name = 'ssl_cipher'"
			forms = []string{"ssl-mode=REQUIRED", "sslaccept=strict&sslcert=" + db.CAFile()}
		}
		for _, options := range forms {
			j := newHolder(t, base+"?"+options, "agent-A", 0).grant(1).run()
			var on bool
			if must(t, j.session().Scan(t.Context(), secured, nil, &on)); !on {
				t.Errorf("%s: the session is in the clear", options)
			}
			u, err := url.Parse(j.env["DATABASE_URL"])
			must(t, err)
			for _, password := range []string{"", "wrong"} {
				u.User = url.UserPassword(u.User.Username(), password)
				_, err = j.dial(u.String())
				wantText(t, fmt.Sprint(err), "session proxy")
			}
		}
		wantText(t, fmt.Sprint(newHolder(t, base+"?sslmode=verify-full", "agent-A", 1).seal()), "certificate")
		wantText(t, fmt.Sprint(newHolder(t, base+"?sslmod=require", "agent-A", 1).seal()), "sslmod")
	})
}

func TestProxyLogsInWithTheAccountsOwnMethodAndAClientThatAsksForCompression(t *testing.T) {
	db := testdb.MariaDB(t)
	db.Exec("INSTALL SONAME 'auth_ed25519'; GRANT ALL ON *.* TO curve@'127.0.0.1' IDENTIFIED VIA ed25519 USING PASSWORD('" + testdb.Password + "')")
	j := newHolder(t, strings.Replace(db.URL, "admin:", "curve:", 1)+"?compress=true", "agent-A", 0).grant(1).run()
	var text string
	if must(t, j.session().Scan(t.Context(), "SELECT REPEAT('x', 1000000)", nil, &text)); len(text) != 1e6 {
		t.Fatalf("got %d bytes", len(text))
	}
	_, err := j.dial(withDatabase(t, j.env["DATABASE_URL"], "absent"))
	wantText(t, fmt.Sprint(err), "Error 1049")
}

func TestProxyPassesCancelsAndStreamsInConstantMemory(t *testing.T) {
	db := testdb.Postgres(t)
	j := newHolder(t, db.URL, "agent-A", 0).grant(1).run()
	conn, err := pgconn.Connect(t.Context(), j.env["DATABASE_URL"]+"&min_protocol_version=3.2&max_protocol_version=3.2")
	must(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	sleep, running := sleepOn(db)
	slept := background(func() error { return conn.Exec(t.Context(), sleep).Close() })
	testkit.Eventually(t, "the statement to start", running)
	must(t, conn.CancelRequest(t.Context()))
	if err := <-slept; server.PostgresCode(err) != "57014" {
		t.Fatal(err)
	}

	db.Exec("CREATE TABLE lines (line text)")
	if tag, err := conn.CopyFrom(t.Context(), strings.NewReader(strings.Repeat("line\n", 50_000)), "COPY lines FROM STDIN"); tag.RowsAffected() != 50_000 {
		t.Fatal(tag, err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	tag, err := conn.CopyTo(t.Context(), io.Discard, "COPY (SELECT repeat('x', 4000) FROM lines) TO STDOUT")
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; tag.RowsAffected() != 50_000 || allocated > 20<<20 {
		t.Fatalf("%v, %v; 200 MB took %d bytes of memory", tag, err, allocated)
	}
}

func TestToolMayDropAndCreateItsDatabase(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		link := db.Ordinary()
		j := newHolder(t, link, "agent-A", 0).grant(33).run()
		maintenance := withDatabase(t, j.env["DATABASE_URL"], map[testdb.Kind]string{testdb.KindPostgres: "postgres", testdb.KindMariaDB: "information_schema"}[db.Kind])
		must(t, db.Pool.Close())
		for _, statement := range []string{"DROP DATABASE ", "CREATE DATABASE "} {
			conn, err := j.dial(maintenance)
			must(t, err)
			must(t, send(conn, statement+db.Name()))
		}
		conn := j.session("CREATE TABLE plans (id integer)")
		if newHolder(t, link, "agent-B", 0).grant(34); send(conn, "SELECT 1") == nil {
			t.Fatal("the new database was not fenced")
		}
	})
}

func TestRunSaysWhereItHasNoFence(t *testing.T) {
	db := testdb.Postgres(t)
	wantText(t, fmt.Sprint(newHolder(t, db.URL, "a", 0).grant(1).run().Close()), "never connected", "DATABASE_URL")
	wantText(t, fmt.Sprint(newHolder(t, testdb.SQLite(t).URL, "a", 0).grant(1).run().Warnings), "SQLite", "not fenced")

	pooled := newHolder(t, db.Pooled()+"&pgbouncer=true&made_up=1", "a", 0).grant(2)
	pooled.cfg.Proxy = true
	d, err := pooled.Diagnose(t.Context())
	must(t, err)
	j := pooled.run()
	for _, warnings := range [][]string{j.Warnings, d.Warnings} {
		if wantText(t, fmt.Sprint(warnings), "transaction pooler", "not fenced", "direct URL"); d.Proxy || len(j.env) > 0 {
			t.Fatal(d, j.env)
		}
	}

	off := projectWith(t.TempDir(), map[string]string{"DATABASE_URL": db.URL}, "db/migrations")
	off.Resources[0].Database.Proxy = false
	if j = startJob(t, off, pooled.fence); j.env["DATABASE_URL"] != "" || j.env["PGOPTIONS"] == "" {
		t.Fatal(j.env)
	}
	wantText(t, fmt.Sprint(j.Warnings), "not fenced", "proxy: true")
}

func TestMadeUpProcessIDIsNoTransactionPooler(t *testing.T) {
	db := testdb.Postgres(t)
	link := db.Relayed()
	a := newHolder(t, link, "agent-A", 0, "1_a.sql", "-- +goose NO TRANSACTION\nCREATE TABLE plans (id int); VACUUM plans;").grant(33)
	must(t, a.apply())
	j := a.run()
	conn := j.session("BEGIN", "INSERT INTO plans VALUES (1)")
	if newHolder(t, link, "agent-B", 0).grant(34); j.Warnings != nil || send(conn, "COMMIT") == nil {
		t.Fatalf("the session was not fenced: %v", j.Warnings)
	}
}

func TestProxyShowsTheTriggersItsLeaseWhateverTheDriverSends(t *testing.T) {
	db, a, _ := enforced(t)
	a.cfg.URL += "&options=-c%20statement_timeout%3D54321"
	var timeout string
	conn := a.run().session("DISCARD ALL", "CREATE TABLE plans (id int)")
	if must(t, conn.Scan(t.Context(), "SHOW statement_timeout", nil, &timeout)); timeout != "54321ms" {
		t.Fatalf("the URL's own options were lost: %s", timeout)
	}
	wantColumns(t, db, "plans", "id")
}

func TestURLComesFromDotenvAndCommandsInsideRunSeeThroughTheProxy(t *testing.T) {
	db, root := testdb.Postgres(t), t.TempDir()
	must(t, os.MkdirAll(filepath.Join(root, "api", "users"), 0o755))
	must(t, os.WriteFile(filepath.Join(root, ".env.example"), []byte("DATABASE_URL=sqlite:other.db\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(root, "api", ".env"), fmt.Appendf(nil, "\ufeff# local\r\nexport DATABASE_URL=\"%s\"\r\nDIRECT_URL=${DATABASE_URL}\r\nELSE_URL=postgres://u@127.0.0.1:1/x\r\n", db.URL), 0o600))
	j := startJob(t, projectWith(root, nil, "api/users/migrations", "api/orders/migrations"), guard.NewFence("default", "a", 1, "a"))
	if j.session(); j.env["DIRECT_URL"] != j.env["DATABASE_URL"] || j.env["ELSE_URL"] != "" || !strings.Contains(j.env["DATABASE_URL"], ":"+j.env["PGPORT"]+"/") {
		t.Fatal(j.env)
	}
	inner, err := Named(projectWith(root, j.env, "db"), "")
	if must(t, err); inner.Address != newHolder(t, db.URL, "a", 0).Address {
		t.Fatalf("inside run, the database is %s", inner.Address)
	}
}
