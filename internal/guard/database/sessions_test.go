package database

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/dburl"
	"github.com/leasefence/leasefence/internal/migration/runner"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func countRows(db *testdb.DB) int { return len(db.Strings("SELECT id FROM plans")) }

func TestSessionThatDropsItsMarkIsStillEnded(t *testing.T) {
	db := testdb.Postgres(t)
	link, token := db.Ordinary(), api.Token(0)
	newHolder(t, link, "agent-A", 0).run().session("CREATE TABLE plans (id integer)").Close()
	for _, statements := range [][]string{
		{"DISCARD ALL"},
		{"SET application_name = 'mine'"},
		{"DISCARD ALL", "SET application_name = 'mine'"},
		{"SET application_name = 'mine'", "SELECT pg_advisory_unlock_all()"},
		{"SELECT pg_advisory_unlock_all(); SET application_name = 'mine'"},
		{"SELECT pg_advisory_unlock_all(); SET application_name = 'mine'", "BEGIN"},
	} {
		token += 2
		j := newHolder(t, link, "agent-A", 0).grant(token).run()
		conn := j.session(statements...)
		if newHolder(t, link, "agent-B", 0).grant(token + 1); send(conn, "INSERT INTO plans VALUES (1)", "COMMIT") == nil || countRows(db) > 0 {
			t.Fatalf("after %q, a stale write landed", statements)
		}
	}
}

func TestRequestThatDropsItsMarksAndWritesIsEndedAndOtherwiseLands(t *testing.T) {
	db := testdb.Postgres(t)
	db.Exec("CREATE TABLE plans (id integer); GRANT ALL ON plans TO PUBLIC")
	const rename, unlock = "SET application_name = 'mine'", "SELECT pg_catalog.PG_ADVISORY_UNLOCK_ALL()"
	const write = "INSERT INTO plans VALUES (1)"
	link, token := db.Ordinary(), api.Token(0)
	db.Exec("CREATE FUNCTION tidy() RETURNS void LANGUAGE sql AS '" + unlock + "'")
	for _, requests := range [][]string{
		{unlock + "; " + rename + "; " + write},
		{rename, "SELECT tidy(); " + write},
		{"DO $$ BEGIN PERFORM set_config('application_name', '', false), pg_advisory_unlock_all(); " + write + "; END $$"},
		{"BEGIN", rename, unlock, write + "; COMMIT"},
		{"BEGIN", rename, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SELECT tidy()", write + "; COMMIT"},
	} {
		for _, rival := range []bool{true, false} {
			token += 2
			obstacle, err := db.Pool.BeginTx(t.Context(), nil)
			must(t, err)
			_, err = obstacle.ExecContext(t.Context(), "TRUNCATE plans")
			must(t, err)
			conn := newHolder(t, link, "agent-A", 0).grant(token).run().session()
			sent := background(func() error { return send(conn, requests...) })
			testkit.Eventually(t, "the write to wait", func() bool {
				return db.Strings("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'") != nil
			})
			if rival {
				must(t, newHolder(t, link, "agent-B", token+1).seal())
			}
			must(t, obstacle.Commit())
			if err := <-sent; (err != nil) != rival || (countRows(db) == 0) != rival {
				t.Fatalf("%q, with a rival %t: %v, and %d rows", requests, rival, err, countRows(db))
			}
		}
	}
}

func TestMySQLRequestThatWritesAfterReleasingItsLocksIsRefused(t *testing.T) {
	db := testdb.MariaDB(t)
	db.Exec("CREATE TABLE plans (id integer)")
	j := newHolder(t, db.URL, "agent-A", 0).grant(1).run()
	for _, request := range []string{"DO release_all_locks (); INSERT INTO plans VALUES (1)", "INSERT INTO plans VALUES (RELEASE_ALL_LOCKS())"} {
		if wantText(t, fmt.Sprint(send(j.session(), request)), "nothing of this request was run"); countRows(db) > 0 {
			t.Fatal(request)
		}
	}
	j.session("INSERT INTO plans VALUES (1); SELECT RELEASE_ALL_LOCKS()", "INSERT INTO plans VALUES (LENGTH('RELEASE_ALL_LOCKS()')); DO 1")
}

func TestMySQLSessionThatIsResetIsMarkedAgain(t *testing.T) {
	db := testdb.MariaDB(t)
	db.Exec("CREATE TABLE plans (id integer)")
	link, token := db.Ordinary(), api.Token(0)
	for _, reset := range []string{"\x1f", "\x03DO release_all_locks()"} {
		for _, speaksFirst := range []bool{false, true} {
			token += 2
			u, err := dburl.Parse(newHolder(t, link, "agent-A", 0).grant(token).run().env["DATABASE_URL"])
			must(t, err)
			cfg, err := u.MySQL()
			must(t, err)
			// The driver has no call for a reset, so that goes past it.
			var socket net.Conn
			cfg.Logger, cfg.DialFunc = &mysql.NopLogger{}, func(ctx context.Context, network, address string) (_ net.Conn, err error) {
				socket, err = new(net.Dialer).DialContext(ctx, network, address)
				return socket, err
			}
			connector, err := mysql.NewConnector(cfg)
			must(t, err)
			conn, err := connector.Connect(t.Context())
			must(t, err)
			_, err = socket.Write(append([]byte{byte(len(reset)), 0, 0, 0}, reset...))
			must(t, err)
			if _, err = socket.Read(make([]byte, 100)); err == nil && speaksFirst {
				_, err = conn.(driver.ExecerContext).ExecContext(t.Context(), "BEGIN", nil)
			}
			must(t, err)
			newHolder(t, link, "agent-B", 0).grant(token + 1)
			if _, err := conn.(driver.ExecerContext).ExecContext(t.Context(), "INSERT INTO plans VALUES (1)", nil); err == nil {
				t.Fatalf("after %q, a stale write passed", reset)
			}
			_ = conn.Close()
		}
	}
}

func TestSessionStalledBetweenItsMarkAndItsCheckNeverSpeaks(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		j, b := newHolder(t, db.URL, "agent-A", 0).grant(33).run(), newHolder(t, db.URL, "agent-B", 34)
		var ended []guard.Refusal
		j.beforeCheck.Store(new(func() {
			newest.Store(t, b.fence)
			ended, _ = b.SealAndTell(t.Context(), b.fence)
		}))
		_, err := j.dial(j.env["DATABASE_URL"])
		wantText(t, fmt.Sprint(err), "FENCED")
		j.Close()
		wantText(t, fmt.Sprint(ended), "ended 1 session of token 33")
	})
}

func TestSessionThatSaysGoodbyeIsCheckedOnlyOnce(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		j := newHolder(t, db.URL, "agent-A", 0).grant(33).run()
		for range 20 {
			j.session("SELECT 1").Close()
		}
		if j.Close(); j.checks.Load() != 20 {
			t.Fatalf("%d checks", j.checks.Load())
		}
	})
}

func TestSealEndsOnlyEarlierLeasesOfThisDatabaseAndNamespace(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		link := db.Ordinary()
		j := newHolder(t, link, "agent-A", 0).grant(33).run()
		conn := j.session("CREATE DATABASE " + db.Name() + "_other")
		stranger, err := j.dial(link)
		must(t, err)
		elsewhere, own := newHolder(t, link, "agent-B", 40), newHolder(t, link, "agent-A", 40)
		elsewhere.fence.Namespace, own.fence.Beside = "other", []api.Token{33}
		must(t, errors.Join(elsewhere.seal(), own.seal(), newHolder(t, withDatabase(t, link, db.Name()+"_other"), "agent-B", 40).seal()))
		wantFenced(t, newHolder(t, link, "agent-Z", 32).seal(), api.ReasonSuperseded)
		if highest, err := own.Highest(t.Context(), "default"); highest != 33 || send(conn, "SELECT 1") != nil {
			t.Fatal(highest, err)
		}

		// A wiped store may give out the same token again.
		must(t, newHolder(t, link, "agent-B", 33).seal())
		if send(conn, "SELECT 1") == nil || send(stranger, "SELECT 1") != nil {
			t.Fatal("the seal ended the wrong session")
		}
	})
}

func TestOnlyARealIndexBuildIsWaitedFor(t *testing.T) {
	db := testdb.Postgres(t)
	sleep, running := sleepOn(db)
	for i, statement := range []string{"/* create index concurrently */ " + sleep, "-- drop index concurrently\n" + sleep, sleep + ", 'drop index concurrently x'"} {
		conn := newHolder(t, db.URL, "agent-A", 0).grant(api.Token(2*i + 1)).run().session()
		ended := background(func() error { return send(conn, statement) })
		testkit.Eventually(t, "the statement to start", running)
		if newHolder(t, db.URL, "agent-B", 0).grant(api.Token(2*i + 2)); <-ended == nil {
			t.Fatal(statement)
		}
	}

	db.Exec("CREATE TABLE plans (id integer)")
	writer, err := db.Pool.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = writer.ExecContext(t.Context(), "INSERT INTO plans VALUES (1)")
	must(t, err)
	conn := newHolder(t, db.URL, "agent-A", 0).grant(33).run().session()
	built := background(func() error { return send(conn, "CREATE INDEX CONCURRENTLY ON plans (id)") })
	testkit.Eventually(t, "the build to wait", func() bool {
		return db.Strings("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'virtualxid'") != nil
	})
	b := newHolder(t, db.URL, "agent-B", 34)
	b.Patience = 2 * time.Second
	wantError(t, b.seal(), api.CodeUnavailable, "building an index")
	must(t, errors.Join(writer.Commit(), <-built))
}

func TestInsertInsideAnotherUsersTriggerHoldsUpTheSeal(t *testing.T) {
	db := testdb.MariaDB(t)
	link := db.Ordinary()
	db.Exec(`CREATE TABLE plans (id integer); CREATE TABLE turn (id integer PRIMARY KEY);
		CREATE TRIGGER waits BEFORE INSERT ON plans FOR EACH ROW INSERT INTO turn VALUES (1)`)
	obstacle, err := db.Pool.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = obstacle.ExecContext(t.Context(), "INSERT INTO turn VALUES (1)")
	must(t, err)
	j := newHolder(t, link, "agent-A", 0).grant(33).run()
	conn := j.session()
	inserted := background(func() error { return send(conn, "INSERT INTO plans VALUES (1)") })
	testkit.Eventually(t, "the insert to wait", func() bool {
		return db.Strings("SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'INSERT INTO turn%'") != nil
	})
	j.Close()
	<-inserted
	b := newHolder(t, link, "agent-B", 34)
	wantError(t, b.seal(), api.CodeUnavailable, "trigger")
	must(t, obstacle.Rollback())
	testkit.Eventually(t, "the seal to pass", func() bool { return b.seal() == nil })
}

func TestPreparedTransactionIsRolledBackOnlyIfItsLeaseWasLost(t *testing.T) {
	db := testdb.Postgres(t)
	db.Exec("CREATE TABLE plans (id integer)")
	const write = "INSERT INTO plans VALUES (1)"
	db.Exec("BEGIN; " + write + "; PREPARE TRANSACTION 'of a stranger'")
	newHolder(t, db.URL, "agent-A", 0).grant(32).run().session("BEGIN", write, "PREPARE TRANSACTION 'released'")
	defer db.Exec("ROLLBACK PREPARED 'released'")
	defer db.Exec("ROLLBACK PREPARED 'of a stranger'")
	conn := newHolder(t, db.URL, "agent-A", 0).grant(33).run().session("BEGIN", write)
	must(t, conn.Run(t.Context(), `prepare transaction 'A''s \ first'`))
	var said string
	must(t, conn.Scan(t.Context(), "SELECT '; PREPARE TRANSACTION ''x''; '", nil, &said))
	must(t, send(conn, "BEGIN ISOLATION LEVEL SERIALIZABLE; "+write+";\r\nPREPARE TRANSACTION 'second'; SELECT 1"))

	b := newHolder(t, db.URL, "agent-B", 34)
	b.Recall(func(context.Context, api.Resource, ...api.EventType) []api.Event {
		return []api.Event{{Type: api.EventGrant, Token: 32}, {Type: api.EventRelease, Token: 32}, {Type: api.EventGrant, Token: 33}}
	})
	told, err := b.SealAndTell(t.Context(), b.fence)
	wantText(t, fmt.Sprint(told, err), `rolled back the prepared transaction "second" of token 33`)
	left := db.Strings("SELECT gid FROM pg_prepared_xacts WHERE database = current_database() ORDER BY 1")
	if fmt.Sprint(left) != "[of a stranger released]" || said != "; PREPARE TRANSACTION 'x'; " {
		t.Fatal(left, said)
	}
	_, text := b.read()
	wantText(t, text, `"released"`, "ROLLBACK PREPARED")
	wantText(t, fmt.Sprint(b.run().Warnings), `"of a stranger"`)
}

func TestToolNeedsNoConnectionBesideItsOwn(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		link := db.Ordinary()
		u, err := url.Parse(link)
		must(t, err)
		if db.Kind == testdb.KindPostgres {
			db.Exec("ALTER ROLE " + u.User.Username() + " CONNECTION LIMIT 1")
		} else {
			db.Exec("ALTER USER " + u.User.Username() + "@'127.0.0.1' WITH MAX_USER_CONNECTIONS 1")
		}
		j := newHolder(t, link, "agent-A", 0).grant(33).run()
		j.session("CREATE TABLE plans (id integer)")
		wantError(t, newHolder(t, link, "agent-B", 34).seal(), api.CodeUnavailable, "raise the limit")
	})
}

func TestMySQLUserWhoMustUseTLSNeedsNoOption(t *testing.T) {
	db := testdb.MariaDB(t)
	link := db.Ordinary()
	u, err := url.Parse(link)
	must(t, err)
	db.Exec("ALTER USER " + u.User.Username() + "@'127.0.0.1' REQUIRE SSL")
	newHolder(t, link, "agent-A", 0).grant(33).run().session("SELECT 1")
}

func TestMigrateThatFoundNoTablesAsksTheServiceAfterMakingThem(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		a := newHolder(t, db.URL, "agent-A", 0, "1_invoices.sql", invoices).grant(33)
		newHolder(t, db.URL, "agent-B", 0).grant(34)
		_, err := a.Runner(func(context.Context) error { return checkLease(t, a.fence) }).Apply(t.Context(), a.fence, nil, runner.ApplyOptions{})
		wantFenced(t, err, api.ReasonSuperseded)
		wantColumns(t, db, "invoices")
		d, err := a.Diagnose(t.Context())
		wantText(t, fmt.Sprint(d.Warnings, err), "can be dropped: DROP ")
	})
}

func TestSpellingsOfADatabaseHaveOneNameAndTwoDatabasesHaveTwo(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testdb.DB) {
		name := func(link string) string { return newHolder(t, link, "a", 1).Name(t.Context()).Name }
		spellings := []string{db.Ordinary(), strings.Replace(db.URL, "127.0.0.1", "localhost", 1)}
		if db.Kind == testdb.KindPostgres {
			spellings = append(spellings, db.Relayed())
		}
		for _, link := range spellings {
			if got := name(link); got != name(db.URL) || !strings.HasPrefix(got, "database:"+db.Name()+"/") {
				t.Errorf("%s and %s", got, name(db.URL))
			}
		}
		other := withDatabase(t, db.URL, db.Name()+"_other")
		before := name(other)
		if db.Exec("CREATE DATABASE " + db.Name() + "_other"); name(other) != before || before == name(db.URL) {
			t.Errorf("%s, then %s", before, name(other))
		}
	})
}
