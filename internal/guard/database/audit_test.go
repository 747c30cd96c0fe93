package database

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/guard/database/triggers"
	"github.com/leasefence/leasefence/internal/migration/runner"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func TestLookingCreatesNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		a := newHolder(t, db.URL, "agent-A", 0, "1_invoices.sql", invoices)
		_, text := a.read()
		wantText(t, text, "has no tables", "pending in this checkout: 1_invoices")
		must(t, a.grant(1).seal())
		highest, err := a.Highest(t.Context(), "default")
		must(t, err)
		bypasses, err := a.Bypasses(t.Context())
		must(t, err)
		d, err := a.Diagnose(t.Context())
		must(t, err)
		wantText(t, fmt.Sprintln(highest, bypasses, d.Guarantee, d.Triggers, d.Strengthen), map[testdb.Kind]string{
			testdb.KindPostgres: "0 [] transactional_fence false leasefence install postgres",
			testdb.KindMariaDB:  "0 [] named_lock false \n",
			testdb.KindSQLite:   "0 [] transactional_fence false \n",
		}[db.Kind])

		if db.Kind == testdb.KindSQLite {
			if _, err := os.Stat(strings.TrimPrefix(db.URL, "sqlite:")); err == nil {
				t.Fatal("the file was created")
			}
		} else if db.Columns("leasefence_format") != nil || db.Strings("SELECT 1 FROM information_schema.schemata WHERE schema_name = 'leasefence'") != nil {
			t.Fatal("tables were created")
		}
	})
}

func TestBypassesAreVersionsWithNoToken(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		a := newHolder(t, db.URL, "agent-A", 1, "1_adopted.sql", "", "2_invoices.sql", invoices)
		_, err := a.applyWith(runner.ApplyOptions{Baseline: new(int64(1))})
		must(t, err)
		db.Exec("CREATE TABLE goose_db_version (id integer, version_id bigint, is_applied boolean, tstamp timestamp NULL)")
		db.Exec(`INSERT INTO goose_db_version VALUES (1, 0, true, NULL), (2, 1, true, NULL), (3, 3, true, '2030-01-02 03:04:05'),
			(4, 4, true, NULL), (5, 4, false, NULL)`)
		db.Exec("CREATE TABLE alembic_version (version_num text)")
		db.Exec("INSERT INTO alembic_version VALUES ('ab12')")
		db.Exec("INSERT INTO " + a.Qualified("schema_migrations") + " (resource, version) VALUES ('db/migrations', 9)")

		bypasses, err := a.Bypasses(t.Context())
		if err != nil || len(bypasses) != 3 {
			t.Fatalf("%v, %v", bypasses, err)
		}
		wantText(t, bypasses[0].String(), `"9"`, "schema_migrations with no token")
		wantText(t, bypasses[1].String(), `"ab12"`, "alembic_version")
		wantText(t, fmt.Sprint(bypasses[2], bypasses[2].At), `"3"`, "goose_db_version", "2030-01-02 03:04:05 +0000 UTC")
		_, text := a.read()
		wantText(t, text, `applied "9" (recorded with no token)`)
	})
}

func TestDiagnosisSeesADisabledTriggerAndInstallMendsIt(t *testing.T) {
	_, a, _ := enforced(t)
	must(t, a.psql("CREATE TABLE schema_migrations (version bigint)"))
	for _, fault := range []string{"ALTER EVENT TRIGGER leasefence_ddl_end DISABLE", "ALTER TABLE schema_migrations DISABLE TRIGGER ALL"} {
		if d, err := a.Diagnose(t.Context()); err != nil || !d.Triggers || d.Strengthen != "" || d.Problems != nil || d.Fence.Token != 33 {
			t.Fatalf("%+v, %v", d, err)
		}
		must(t, a.psql(fault))
		d, err := a.Diagnose(t.Context())
		wantText(t, fmt.Sprintln(d.Triggers, d.Problems, d.Strengthen, err), "false [missing or disabled: ", "install postgres")
		_, err = triggers.Install(t.Context(), a.Fence, triggers.Options{})
		must(t, err)
	}
}

func TestReadingIsBoundedAndKeepsTextOnOneLine(t *testing.T) {
	a := newHolder(t, testdb.SQLite(t).URL, "agent\x1b[2J", 1)
	for version := range 60 {
		a.save(fmt.Sprintf("%d_x.sql", version), "SELECT 1; -- \x1b[2J\n"+strings.Repeat("-- filler\n", 1000))
	}
	_, err := a.applyWith(runner.ApplyOptions{Baseline: new(int64(59))})
	must(t, err)
	a.cfg.Dir = t.TempDir()
	status, text := a.read()
	if len(status.Applied) != 60 || len(text) > 16_000 || strings.Contains(text, "\x1b") {
		t.Fatalf("%d records in %d bytes:\n%q", len(status.Applied), len(text), text)
	}
	wantText(t, text, "45 earlier versions are not shown")
}

func TestUserWithoutRightsIsToldWhatGivesThem(t *testing.T) {
	db := testdb.Postgres(t)
	name, link := db.NewRole()
	first := newHolder(t, link, "agent-A", 1, "1_invoices.sql", invoices)
	remedy := fmt.Sprintf("CREATE SCHEMA leasefence AUTHORIZATION %q", name)
	must(t, first.seal())
	wantError(t, first.apply(), "", remedy)
	db.Exec(remedy)
	must(t, first.apply())
	if d, err := first.Diagnose(t.Context()); err != nil || d.Problems != nil {
		t.Fatal(d, err)
	}

	name, link = db.NewRole()
	second := newHolder(t, link, "agent-B", 2)
	wantError(t, second.seal(), "", fmt.Sprintf("install postgres --function-only --role %q", name))
	_, err := triggers.Install(t.Context(), first.Fence, triggers.Options{FunctionOnly: true, Roles: []string{name}})
	must(t, err)
	must(t, second.seal())
}
