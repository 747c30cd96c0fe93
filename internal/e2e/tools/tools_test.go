//go:build unix

package tools

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

// tool is a program that commits each of a number of migrations by itself.
type tool struct {
	name     string
	database func(testing.TB) *testdb.DB
	// scheme replaces the URL's, if it is set.
	scheme string
	// write makes the tool's files, and returns its shell command.
	write func(s *scene, migrations int) string
}

var tools = []tool{
	{"psql", testdb.Postgres, "", psql},
	{"goose", testdb.Postgres, "", goose},
	{"alembic", testdb.Postgres, "postgresql", alembic},
	{"django", testdb.Postgres, "", django},
	{"postgres.js", testdb.Postgres, "", postgresJS},
	{"mysql", testdb.MariaDB, "", mysqlClient},
	{"mysql2", testdb.MariaDB, "", mysql2},
}

// step is migration n. Its row makes it countable, and lets a test hold it up.
func step(n int) []string {
	return []string{fmt.Sprintf("CREATE TABLE t%d (a integer)", n), fmt.Sprintf("INSERT INTO commits VALUES (%d)", n)}
}

func script(migrations int) string {
	var text strings.Builder
	for n := 1; n <= migrations; n++ {
		fmt.Fprintf(&text, "BEGIN; %s; COMMIT;\n", strings.Join(step(n), "; "))
	}
	return text.String()
}

// psql is told nothing but PGHOST and the like.
func psql(s *scene, migrations int) string {
	s.save("migrations/all.sql", script(migrations))
	s.direct = `"$DATABASE_URL"`
	return testdb.PostgresProgram(s, "psql") + " --no-psqlrc --quiet --set ON_ERROR_STOP=1 --file migrations/all.sql"
}

func mysqlClient(s *scene, migrations int) string {
	s.save("migrations/all.sql", script(migrations))
	s.direct = fmt.Sprintf("--host=127.0.0.1 --port=%s --password=%s", s.url.Port(), testdb.Password)
	return fmt.Sprintf("%s --no-defaults --user=%s %s < migrations/all.sql", testkit.Program(s, "MySQL client", "mariadb-client", "mysql", "mariadb"),
		s.url.User.Username(), s.db.Name())
}

func gooseFiles(s *scene, migrations int) string {
	for n := 1; n <= migrations; n++ {
		s.save(fmt.Sprintf("migrations/%04d_step.sql", n), "-- +goose Up\n"+strings.Join(step(n), ";\n")+";\n")
	}
	return ""
}

func goose(s *scene, migrations int) string {
	gooseFiles(s, migrations)
	return testkit.Program(s, "goose", "goose", "goose") + ` -dir migrations postgres "$DATABASE_URL" up`
}

// python is the system's, which has the distribution's packages.
func python(tb testing.TB, modules, install string) string {
	tb.Helper()
	program := testkit.Program(tb, "Python migration tool", install, "/usr/bin/python3", "python3")
	if exec.CommandContext(tb.Context(), program, "-c", "import "+modules).Run() != nil {
		testkit.Missing(tb, "Python migration tool", install)
	}
	return program
}

func alembic(s *scene, migrations int) string {
	s.save("alembic.ini", "[alembic]\nscript_location = migrations\n")
	s.save("migrations/env.py", `import os
from alembic import context
from sqlalchemy import create_engine

with create_engine(os.environ["DATABASE_URL"]).connect() as connection:
    context.configure(connection=connection, transaction_per_migration=True)
    context.run_migrations()
`)
	for n, before := 1, "None"; n <= migrations; n, before = n+1, fmt.Sprintf("'r%d'", n) {
		s.save(fmt.Sprintf("migrations/versions/step_%d.py", n), fmt.Sprintf(
			"from alembic import op\nrevision = 'r%d'\ndown_revision = %s\ndef downgrade(): pass\ndef upgrade():\n    op.execute(%q)\n    op.execute(%q)\n", n, before, step(n)[0], step(n)[1]))
	}
	return python(s, "alembic, psycopg2", "alembic and python3-psycopg2") + " -m alembic upgrade head"
}

func django(s *scene, migrations int) string {
	s.save("settings.py", `import os
from urllib.parse import urlsplit

url = urlsplit(os.environ["DATABASE_URL"])
SECRET_KEY = "test"
INSTALLED_APPS = ["shop"]
MIGRATION_MODULES = {"shop": "migrations"}
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], "USER": url.username,
                         "PASSWORD": url.password, "HOST": url.hostname, "PORT": url.port}}
`)
	s.save("shop/__init__.py", "")
	s.save("migrations/__init__.py", "")
	for n, before := 1, ""; n <= migrations; n, before = n+1, fmt.Sprintf("('shop', '%04d_step')", n) {
		s.save(fmt.Sprintf("migrations/%04d_step.py", n), fmt.Sprintf(
			"from django.db import migrations\nclass Migration(migrations.Migration):\n    dependencies = [%s]\n    operations = [migrations.RunSQL([%q, %q])]\n",
			before, step(n)[0], step(n)[1]))
	}
	return python(s, "django, psycopg2", "python3-django and python3-psycopg2") + " -m django migrate --settings settings"
}

// node runs a script that has the driver, and each migration's statements as steps.
func node(s *scene, driver, body string, migrations int) string {
	modules := filepath.Join(testkit.Checkout(), "internal", "e2e", "tools", "testdata", "node_modules")
	if _, err := os.Stat(filepath.Join(modules, driver)); err != nil {
		testkit.Missing(s, "Node driver", "the packages of internal/e2e/tools/testdata with npm ci")
	}
	if err := os.Symlink(modules, filepath.Join(s.dir, "node_modules")); err != nil {
		s.Fatal(err)
	}
	var steps strings.Builder
	for n := 1; n <= migrations; n++ {
		fmt.Fprintf(&steps, "[%q, %q],", step(n)[0], step(n)[1])
	}
	s.save("migrations/all.sql", "")
	s.save("migrate.mjs", "const steps = ["+steps.String()+"];\n"+body)
	return testkit.Program(s, "Node driver", "nodejs", "node") + " migrate.mjs"
}

// postgresJS ignores PGOPTIONS. Like some tools, the script hides an error and goes on
// to the next migration, for which the driver connects again.
func postgresJS(s *scene, migrations int) string {
	return node(s, "postgres", `import postgres from "postgres";
const sql = postgres(process.env.DATABASE_URL, { max: 1, backoff: 0 });
for (const step of steps) await sql.unsafe(step.join(";")).catch(() => {});
await sql.end({ timeout: 0 });
`, migrations)
}

func mysql2(s *scene, migrations int) string {
	return node(s, "mysql2", `import mysql from "mysql2/promise";
const pool = mysql.createPool(process.env.DATABASE_URL);
for (const statement of steps.flat()) await pool.query(statement).catch(() => {});
await pool.end();
`, migrations)
}
