package database

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func TestRunReportsAChangeByAnyConnectionAndNothingElse(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		const schema = "changed the schema"
		dropped := schema + " of notes"
		if db.Kind == testdb.KindPostgres {
			dropped = schema
		}
		steps := [][2]string{
			{"SELECT 1", ""},
			{"CREATE TABLE plans (id integer, note varchar(9)); CREATE TABLE alembic_version (version_num varchar(9))", schema + " of alembic_version, plans"},
			{"INSERT INTO plans VALUES (1, 'a'); DELETE FROM plans", ""},
			{"ALTER TABLE plans RENAME COLUMN note TO memo", schema + " of plans"},
			{"CREATE VIEW notes AS SELECT memo FROM plans", schema + " of notes"},
			{"DROP VIEW notes", dropped},
			{"INSERT INTO alembic_version VALUES ('r1')", "applied r1; r1"},
			{"UPDATE alembic_version SET version_num = 'r2'", "went from version r1 to r2; r2"},
			{"SELECT * FROM alembic_version", ""},
		}
		if db.Kind != testdb.KindSQLite {
			steps = append(steps, [2]string{"TRUNCATE plans", ""},
				[2]string{"DELETE FROM alembic_version; INSERT INTO alembic_version VALUES ('r2')", "undid and applied again r2; r2"})
		}
		a := newHolder(t, db.URL, "agent-A", 1)
		for _, step := range append(steps, [2]string{"DELETE FROM alembic_version", "rolled back r2"}) {
			j := a.run()
			db.Exec(step[0])
			if j.Close(); strings.Join(j.wrote, "; ") != step[1] {
				t.Errorf("%s: %q", step[0], j.wrote)
			}
		}

		stale := a.run()
		newHolder(t, db.URL, "agent-B", 0).grant(2)
		db.Exec("INSERT INTO alembic_version VALUES ('of B')")
		if stale.Close(); stale.wrote != nil {
			t.Errorf("the next holder's work was reported as %q", stale.wrote)
		}
	})
}

func TestHistorySaysWhoAppliedAVersionAndWhichWentAround(t *testing.T) {
	db := testdb.SQLite(t)
	db.Exec("CREATE TABLE schema_migrations (version text); INSERT INTO schema_migrations VALUES ('1'), ('2'), ('3')")
	c := newHolder(t, db.URL, "agent-C", 35, "1_a.sql", "")
	events := []api.Event{
		{Type: api.EventWrite, Holder: "agent-A", Token: 33, Work: api.Work{Branch: "money", Database: c.Name(t.Context()).Name, Versions: []string{"2"}}},
		{Type: api.EventWrite, Holder: "agent-Z", Token: 34, Work: api.Work{Database: "another", Versions: []string{"2", "3"}}},
	}
	c.Recall(func(_ context.Context, _ api.Resource, types ...api.EventType) []api.Event {
		return slices.DeleteFunc(slices.Clone(events), func(e api.Event) bool { return !slices.Contains(types, e.Type) })
	})
	_, text := c.read()
	wantText(t, text, `"1" (no token on record)`, `"2" (by "agent-A", token 33, from the branch "money"); NOT IN THIS CHECKOUT`, `"3" (no token`)
	if bypasses, err := c.Bypasses(t.Context()); len(bypasses) != 1 || bypasses[0].Version != "3" {
		t.Fatal(bypasses, err)
	}

	events = append(events, api.Event{Type: api.EventGrant, Holder: "agent-B", Token: 34}, api.Event{Type: api.EventGrant, Holder: "agent-C", Token: 35})
	_, text = c.read()
	wantText(t, text, `"3" (probably by "agent-B", token 34`)
}

func TestANumberAppliedFromAnotherFileIsExplainedBeforeTheToolSkipsOurs(t *testing.T) {
	db := testdb.SQLite(t)
	db.Exec("CREATE TABLE schema_migrations (version text)")
	b := newHolder(t, db.URL, "agent-B", 1, "001_a.sql", "", "002_money.up.sql", "of B", "002_money.down.sql", "")
	report := api.Event{Type: api.EventWrite, Holder: "agent-B", Token: 1}
	w := &watch{Guard: b.Guard, job: guard.Job{Wrote: func(_ string, work api.Work) { report.Work = work }}}
	w.start(t.Context())
	db.Exec("INSERT INTO schema_migrations VALUES ('1'), ('2')")
	w.report(t.Context(), func(context.Context) error { return nil })
	report.Work.Branch, report.Work.Database = "money", b.Name(t.Context()).Name
	for _, c := range []struct {
		holder, branch, file, text string
		takeOver, skipped, refused bool
	}{
		{"agent-A", "main", "002_money.up.sql", "edited", false, false, false},
		{"agent-A", "main", "002_money.sql", "", false, false, false},
		{"agent-A", "main", "002_renamed.up.sql", "of  B\r\n", false, false, false},
		{"agent-A", "main", "002_currency.up.sql", "of A", false, true, true},
		{"agent-A", "money", "002_currency.up.sql", "of A", false, true, true},
		{"agent-A", "main", "002_currency.up.sql", "of A", true, true, false},
		{"agent-B", "money", "002_currency.up.sql", "edited", false, true, false},
		{"agent-B", "other", "002_currency.up.sql", "another", false, true, true},
	} {
		a := newHolder(t, db.URL, c.holder, 2, "001_a.sql", "", c.file, c.text)
		a.Recall(func(_ context.Context, _ api.Resource, types ...api.EventType) []api.Event {
			return slices.DeleteFunc([]api.Event{report}, func(e api.Event) bool { return !slices.Contains(types, e.Type) })
		})
		_, state := a.read()
		w = &watch{Guard: a.Guard, job: guard.Job{Fence: a.fence, Work: api.Work{Branch: c.branch}, TakeOver: c.takeOver}}
		w.start(t.Context())
		warnings, _, err := w.review(t.Context(), []api.Event{report})
		if errors.Is(err, api.ErrFenced) != c.refused {
			t.Errorf("%+v: %v", c, err)
		} else if c.refused {
			warnings = []string{err.Error()}
		}
		for _, text := range []string{state, strings.Join(warnings, "\n")} {
			if c.skipped {
				wantText(t, text, `"2" (by "agent-B"`, `from "002_money", so your tool will SKIP your "002_currency"`)
			} else if strings.Contains(text, "SKIP") || strings.Contains(text, "NOT IN") {
				t.Errorf("%+v: %s", c, text)
			}
		}
	}
}

func TestOnlyAResetOfThisDatabaseIsStopped(t *testing.T) {
	for link, cases := range map[string]map[string]bool{
		"postgres://u@127.0.0.1:1/app": {
			`DROP DATABASE IF EXISTS "app" WITH (FORCE)`:                        true,
			"/* reset */ BEGIN;\r\nDROP SCHEMA audit, public CASCADE":           true,
			`DROP TABLE IF EXISTS "plans","public"."django_migrations" CASCADE`: true,
			`DROP TABLE IF EXISTS "plans" CASCADE`:                              true,
			"TRUNCATE django_migrations":                                        true,
			`DELETE FROM "django_migrations";`:                                  true,
			"DROP OWNED BY CURRENT_USER":                                        true,
			"DO $$ DECLARE r record; BEGIN FOR r IN SELECT tablename FROM pg_tables LOOP EXECUTE 'DROP TABLE IF EXISTS ' || quote_ident(r.tablename); END LOOP; END $$": true,
			"DO $$ BEGIN EXECUTE format('DROP TABLE public.%I CASCADE', 'a'); END $$":                                                                                   true,

			`DROP DATABASE "app_test"; DROP DATABASE "app-test"; DROP DATABASE test_app`:                   false,
			`DROP TABLE "plans" CASCADE; DROP TABLE IF EXISTS "plans"; DROP TABLE IF EXISTS plans CASCADE`: false,
			"DROP TABLE plans CASCADE; SELECT * FROM django_migrations":                                    false,
			"DROP TABLE django_migrations_old; DROP SCHEMA publication; DROP SCHEMA app":                   false,
			"DELETE FROM django_migrations WHERE name = '0003_mine'":                                       false,
			"INSERT INTO notes VALUES ('x; DROP SCHEMA public CASCADE') -- ; DROP DATABASE app":            false,
			"CREATE FUNCTION f() RETURNS void AS $$ EXECUTE format('DROP TABLE %I', old) $$":               false,
			"DO $$ BEGIN EXECUTE 'DROP TABLE IF EXISTS plans'; END $$; TRUNCATE plans, invoices":           false,
		},
		"mysql://u@127.0.0.1:1/app": {
			"DROP SCHEMA `app`": true, "/*!40000 DROP DATABASE IF EXISTS `app`*/": true, "drop table `a`,`django_migrations`": true,
			"DROP SCHEMA `app_test`": false, "DROP TABLE `plans`": false, "DROP TABLE IF EXISTS `plans` CASCADE": true,
		},
	} {
		w := &watch{Guard: newHolder(t, link, "agent-A", 1).Guard}
		w.others = []catalog.Version{{Table: "public.django_migrations", Version: "0002_money", Holder: "agent-B", Missing: true}}
		for sql, stopped := range cases {
			sql = strings.ToLower(sql)
			if err := w.resets()("app", sql); (err != nil) != stopped {
				t.Errorf("%s: %v", sql, err)
			}
			if err := w.resets()("shadow", sql); (err != nil) != (stopped && strings.Contains(sql, "app")) {
				t.Errorf("in another database, %s: %v", sql, err)
			}
		}
	}
}

func TestRunSetsNoVariableThatCouldLeadToAnotherDatabase(t *testing.T) {
	db := testdb.Postgres(t)
	u, err := url.Parse(db.URL)
	must(t, err)
	named := "DATABASE_URL=" + db.URL + "\n"
	for _, c := range []struct {
		env, files map[string]string
		// want has the variables that are set.
		want string
	}{
		{nil, map[string]string{".env": named, ".env.test": named, ".env.example": "DATABASE_URL=x", "node_modules/.env": "DATABASE_URL=x"}, "DATABASE_URL PGHOST"},
		{nil, map[string]string{".env": named, ".env.test": "DATABASE_URL=" + db.URL + "_test"}, ""},
		{nil, map[string]string{".env": named, "apps/web/.env.local": "export DATABASE_URL=sqlite:x"}, ""},
		{nil, map[string]string{".env": "NAME=" + db.Name() + "\nDATABASE_URL=" + strings.Replace(db.URL, db.Name(), "${NAME}", 1), "test.env": "NAME=x"}, ""},
		{map[string]string{"DATABASE_URL": db.URL}, map[string]string{".env": "DATABASE_URL=sqlite:x"}, "DATABASE_URL PGHOST"},
		{map[string]string{"PGHOST": "localhost", "PGPORT": u.Port()}, map[string]string{".env": named}, "DATABASE_URL PGHOST"},
		{map[string]string{"PGHOST": "127.0.0.1", "PGPORT": "1"}, map[string]string{".env": named}, "DATABASE_URL"},
		{nil, map[string]string{".env": named, ".env.test": "PGPORT=1"}, "DATABASE_URL"},
		{nil, map[string]string{".env": named + "TEST_URL=postgres://admin@localhost/app_test"}, "DATABASE_URL"},
	} {
		root := t.TempDir()
		for name, text := range c.files {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
			must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
		}
		for name, value := range c.env {
			t.Setenv(name, value)
		}
		j := startJob(t, projectWith(root, c.env, "db/migrations"), guard.NewFence("default", "a", 1, "a"))
		for name := range c.env {
			must(t, os.Unsetenv(name))
		}
		set := slices.DeleteFunc([]string{"DATABASE_URL", "PGHOST"}, func(name string) bool { return j.env[name] == "" })
		if strings.Join(set, " ") != c.want || strings.Contains(fmt.Sprint(j.Warnings), "different values") != (c.want == "") {
			t.Errorf("%v, %v: %v %v", c.env, c.files, set, j.Warnings)
		}
	}
}

func TestOnlyAnothersMigrationIsAReasonNotToReset(t *testing.T) {
	w := &watch{Guard: newHolder(t, "postgres://u@127.0.0.1:1/app", "agent-A", 1).Guard, job: guard.Job{Fence: guard.Fence{Holder: "agent-A"}}}
	for holder, warned := range map[string]bool{"agent-A": false, "agent-B": true, "": true} {
		told, _ := w.ahead([]catalog.Version{{Table: "schema_migrations", Version: "2", Holder: holder, Missing: true}})
		if len(told) != 1 || strings.Contains(told[0], "Do not reset") != warned {
			t.Errorf("applied by %q: %q", holder, told)
		}
	}
}
