//go:build unix

package tools

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func TestDrizzlePushFindsNothingOfOursToDrop(t *testing.T) {
	for dialect, database := range map[string]func(testing.TB) *testdb.DB{"postgresql": testdb.Postgres, "mysql": testdb.MariaDB} {
		t.Run(dialect, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, tool{database: database, write: func(s *scene, _ int) string {
				core := map[string]string{"postgresql": "pg", "mysql": "mysql"}[dialect]
				s.save("schema.js", fmt.Sprintf(`const { %[1]sTable, text } = require("drizzle-orm/%[1]s-core");
exports.plans = %[1]sTable("plans", { name: text("name") });`, core))
				s.save("drizzle.config.js", fmt.Sprintf(`module.exports = { dialect: %q, schema: "schema.js", dbCredentials: { url: process.env.DATABASE_URL } };`, dialect))
				return strings.Replace(node(s, "drizzle-kit", "", 0), "migrate.mjs", "node_modules/drizzle-kit/bin.cjs push", 1)
			}}, 0, true)
			s.db.Exec("DROP TABLE commits")
			s.wantText(s.must("agent-A", s.runArgs("")...), "Changes applied")
			output := s.must("agent-B", s.runArgs("")...)
			if s.db.Columns("plans") == nil || strings.Contains(output, "Warning") || strings.Contains(output, "leasefence") {
				t.Fatal(output)
			}
			s.wantNoTrace()
		})
	}
}

func TestDatabaseIsDroppedMadeAgainAndLoadedFromADumpUnderRun(t *testing.T) {
	for _, tool := range []tool{tools[0], tools[5]} {
		s := newScene(t, tool, 2, true)
		s.db.Exec("DROP TABLE commits")
		client, name := strings.Fields(s.command)[0], s.db.Name()
		_ = s.db.Pool.Close()
		program := func(name string) string { return filepath.Join(filepath.Dir(client), name) + " " }
		query := client + " --no-psqlrc --quiet -v ON_ERROR_STOP=1 -At -c "
		dump, drop, create, load := program("pg_dump"), program("dropdb")+name, program("createdb")+name, query+`'\i -'`
		if s.db.Kind == testdb.KindMariaDB {
			login := "--no-defaults -h $MYSQL_HOST -u " + s.url.User.Username() + " "
			load = client + " " + login + name
			query, dump = load+" -Ne ", program("mariadb-dump")+login+name
			drop, create = query+"'DROP DATABASE "+name+"'", client+" "+login+"-e 'CREATE DATABASE "+name+"'"
		}
		run := func(script ...string) string {
			return s.must("agent-A", "run", "migrations", "--", "sh", "-ec", strings.Join(script, "; "))
		}
		run(query+"'CREATE TABLE plans (a int); INSERT INTO plans VALUES (7)'", dump+" > dump.sql", drop)
		s.wantText(s.must("agent-A", "state", "migrations"), "no such database")
		if output := run(create, drop, create, load+" < dump.sql > /dev/null", query+"'SELECT a FROM plans'"); output != "7\n" {
			t.Error(output)
		}
		if copied := name + "_copy"; s.db.Kind == testdb.KindMariaDB {
			pipe := dump + " | (sleep 1; " + strings.Replace(load, name, copied, 1) + ")"
			s.wantText(run(query+"'CREATE DATABASE "+copied+"'", pipe, query+"'SELECT a FROM "+copied+".plans'"), "7\n")
		}
		if text, _ := os.ReadFile(filepath.Join(s.dir, "dump.sql")); strings.Contains(string(text), "leasefence") {
			t.Error(string(text))
		}
	}
}

// Each client must get the same verdict on the server under run as it does by itself.
func TestRunNeitherWeakensNorBreaksAClientsCheckOfItsServer(t *testing.T) {
	s := newScene(t, tool{database: testdb.Postgres, write: func(s *scene, _ int) string {
		return node(s, "pg", `import pg from "pg"; const c = new pg.Client(process.env.DATABASE_URL); await c.connect(); await c.end();`, 0)
	}}, 0, true)
	base, _, _ := strings.Cut(s.url.String(), "?")
	psql, ca := testdb.PostgresProgram(t, "psql")+` --no-psqlrc -c 'SELECT 1' "$DATABASE_URL"`, s.db.CAFile()
	for _, c := range []struct {
		command, options, env string
		passes                bool
	}{
		{s.command, "?sslmode=require", "", false},
		{s.command, "?ssl=true", "", false},
		{s.command, "", "PGSSLMODE=require", false},
		{s.command, "?sslmode=no-verify", "", true},
		{s.command, "?sslmode=require", "NODE_EXTRA_CA_CERTS=" + ca, true},
		{s.command, "?sslmode=verify-full", "NODE_EXTRA_CA_CERTS=" + ca, true},
		{s.command, "", "PGSSLMODE=verify-full NODE_EXTRA_CA_CERTS=" + ca, true},
		{psql, "?sslmode=require", "", true},
		{psql, "", "PGSSLMODE=require", true},
		{psql, "", "PGSSLMODE=verify-full PGSSLROOTCERT=" + ca, true},
		{psql, "?sslmode=verify-ca&sslrootcert=" + ca, "", true},
		{psql, "", "PGREQUIREAUTH=scram-sha-256 PGCHANNELBINDING=require", true},
	} {
		s.env = append(strings.Fields(c.env), "DATABASE_URL="+base+c.options)
		direct := exec.CommandContext(t.Context(), "sh", "-c", c.command)
		direct.Dir, direct.Env = s.dir, s.leasefence("nobody").Env
		output, err := s.leasefence("agent-A", "run", "migrations", "--", "sh", "-c", c.command).CombinedOutput()
		if alone := direct.Run(); (alone == nil) != c.passes || (err == nil) != c.passes {
			t.Errorf("%+v: alone %v, and under run %v: %s", c, alone, err, output)
		}
		if !c.passes {
			s.wantText(string(output), "refused the certificate of the session proxy")
		}
	}
}

func TestToolThatLoadsItsOwnEnvFileReachesItsOwnDatabase(t *testing.T) {
	s, other := newScene(t, tools[0], 1, true), testdb.Postgres(t)
	s.save(".env", "DATABASE_URL="+s.url.String())
	s.save(".env.test", "DATABASE_URL='"+other.URL+"'")
	other.Exec("CREATE TABLE commits (n integer)")
	s.url = &url.URL{}
	reset := `[ -n "$DATABASE_URL" ] || . ./.env.test; ` + strings.Fields(s.command)[0] + ` -c 'DROP TABLE commits' "$DATABASE_URL"`
	s.wantText(s.must("agent-A", "run", "migrations", "--", "sh", "-c", reset), ".env, .env.test")
	if s.db.Columns("commits") == nil || other.Columns("commits") != nil {
		t.Fatal("the reset reached the development database")
	}
}

func TestProgramWithADefaultOfItsOwnReachesThatDatabase(t *testing.T) {
	for _, loads := range []bool{false, true} {
		s, other := newScene(t, tools[0], 1, true), testdb.Postgres(t)
		s.save(".env", "DATABASE_URL="+s.url.String())
		s.db.Exec("ALTER TABLE commits OWNER TO " + s.url.User.Username())
		other.Exec("CREATE TABLE commits (n integer)")
		s.url = &url.URL{}
		s.save("dotenv.py", "import os\nos.environ['DATABASE_URL'] = os.getenv('DATABASE_URL') or open('.env').read().split('=', 1)[1]\n")
		s.save("reset.py", map[bool]string{true: "import dotenv\n"}[loads]+"import os, psycopg2\n"+
			"with psycopg2.connect(os.getenv('DATABASE_URL') or '"+other.URL+"') as c: c.cursor().execute('DROP TABLE commits')\n")
		output := s.must("agent-A", "run", "migrations", "--", python(t, "psycopg2", "python3-psycopg2"), "reset.py")
		if (s.db.Columns("commits") == nil) != loads || (other.Columns("commits") == nil) == loads || (output == "") != loads {
			t.Fatalf("with .env loaded %t, it reached the other database, or was not fenced: %s", loads, output)
		}
	}
}

// BenchmarkStart compares `run -- true` with `version`, by turns.
func BenchmarkStart(b *testing.B) {
	for _, tables := range []int{0, 1000} {
		b.Run(fmt.Sprint(tables, "-tables"), func(b *testing.B) {
			s := newScene(b, tools[1], 1, true)
			s.must("agent-A", s.runArgs("")...)
			for n := range tables {
				s.db.Exec(fmt.Sprintf("CREATE TABLE wide%d (id serial PRIMARY KEY, a text, b text, c integer)", n))
			}
			s.compare(b, []string{"version"}, []string{"run", "migrations", "--", "true"})
		})
	}
}

// BenchmarkConnections compares a tool that opens 1,000 short connections under run and by itself.
func BenchmarkConnections(b *testing.B) {
	for name, tool := range map[string]tool{
		"psycopg2": {database: testdb.Postgres, write: func(s *scene, _ int) string {
			s.save("tool.py", "import os, psycopg2\nfor _ in range(1000):\n    c = psycopg2.connect(os.environ['DATABASE_URL']); c.cursor().execute('SELECT 1'); c.close()\n")
			return python(s, "psycopg2", "python3-psycopg2") + " tool.py"
		}},
		"mysql2": {database: testdb.MariaDB, write: func(s *scene, _ int) string {
			return node(s, "mysql2", `import mysql from "mysql2/promise";
for (let i = 0; i < 1000; i++) { const c = await mysql.createConnection(process.env.DATABASE_URL); await c.query("SELECT 1"); await c.end(); }`, 0)
		}},
	} {
		b.Run(name, func(b *testing.B) {
			s := newScene(b, tool, 0, true)
			s.compare(b, []string{"run", "nothing", "--", "sh", "-c", s.command}, s.runArgs(""))
		})
	}
}

func (s *scene) compare(b *testing.B, base, measured []string) {
	var took [2][]float64
	for b.Loop() {
		for i, args := range [][]string{base, measured} {
			began := time.Now()
			s.must("agent-A", args...)
			took[i] = append(took[i], 1000*time.Since(began).Seconds())
		}
	}
	b.ReportMetric(median(took[0]), "base-ms")
	b.ReportMetric(median(took[1]), "run-ms")
	b.ReportMetric(median(took[1])/median(took[0]), "times")
}
