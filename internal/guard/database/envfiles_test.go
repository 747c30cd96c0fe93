package database

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestVariableIsLeftToTheCommandOnlyIfAFileCouldGiveItAnotherValue(t *testing.T) {
	const dotenv = "HOST=db\nNAME=dev\nPLACE=${HOST}/${NAME}\nDATABASE_URL=postgres://${PLACE}\nPORT=80\nSITE=http://localhost:${PORT}\n"
	const other = "DATABASE_URL=postgres://db/test\n"
	for _, c := range []struct {
		path, text string
		rival      bool
	}{
		{".env.test", other, true},
		{".env.test", "NAME=test\n", true},
		{"apps/web/prisma/.env", other, true},
		{"packages/db/test/e2e/.env.test", other, true},
		{".config/test.env", other, true},
		{".flaskenv", other, true},
		{".dev.vars", other, true},
		{"env.test", other, true},
		{".envs/.test/.postgres", other, true},
		{"config/env/test", other, true},
		{".envrc", "use nix\nexport DATABASE_URL=\"${DATABASE_URL:-postgres://db/test}\"\n", true},
		{"Makefile", "export DATABASE_URL ?= postgres://db/test\n", true},
		{"justfile", "url := env('DATABASE_URL', 'postgres://db/test')\n", true},
		{"pytest.ini", "[pytest]\nenv =\n  D:" + other, true},
		{"package.json", `{"scripts": {"test": "DATABASE_URL=${DATABASE_URL:-postgres://db/test} jest"}}`, true},
		{"phpunit.xml.dist", `<php><env name="DATABASE_URL" value="postgres://db/test"/></php>`, true},
		{"tests/conftest.py", "import os\nos.environ.setdefault('DATABASE_URL', 'sqlite://')\n", true},
		{"tests/db.py", "# no dotenv here\nurl = os.environ.get(\n    'DATABASE_URL',\n    'postgres://db/test',\n)\n", true},
		{"app/settings.py", "DATABASES = {'default': dj_database_url.config(default='sqlite:///db.sqlite3')}\n", true},
		{"app/config.py", "class Settings(BaseSettings):\n    database_url: str = \"postgresql+psycopg://db/test\"\n", true},
		{"app/db.py", "FALLBACK = 'postgres://db/test'\n\n\n\nurl = os.getenv('DATABASE_URL') or FALLBACK\n", true},
		{"test/setup.js", "\ufeffprocess.env.DATABASE_URL ??= 'postgres://db/test'\r\n", true},
		{"knexfile.js", "module.exports = { connection: process.env.DATABASE_URL\n  ?? `postgres://db/test` }\n", true},
		{"cmd/x/main.go", "dsn := os.Getenv(\"DATABASE_URL\")\nif dsn == \"\" {\n\tdsn = \"postgres://db/test\"\n}\n", true},
		{"config/database.yml", "test:\n  url: <%= ENV.fetch(\"DATABASE_URL\") { \"postgres://db/test\" } %>\n", true},
		{"src/application.properties", "spring.datasource.url=${DATABASE_URL:jdbc:postgresql://db/test}\n", true},
		{"scripts/reset.sh", "psql \"${DATABASE_URL:-postgres://db/test}\" -f reset.sql\n", true},

		{"app/db.py", "load_dotenv()\nurl = os.getenv('DATABASE_URL', 'postgres://db/test')\n", false},
		{"app/db.py", "url = os.getenv('DATABASE_URL', 'postgresql://db:5432/dev')\n", false},
		{"app/db.py", "url = os.getenv('TEST_DATABASE_URL', 'postgres://db/test')\n", false},
		{"app/db.py", "url = os.environ['DATABASE_URL']\ncache = os.getenv('CACHE_URL', 'redis://cache')\n", false},
		{"app/db.js", "if (!process.env.DATABASE_URL) throw new Error('set it, as in postgres://db/test')\n// or 'postgres://db/x'\n", false},
		{"tests/conftest.py", "os.environ['DATABASE_URL'] = 'postgres://db/test'\n", false},
		{"tests/test_x.py", "monkeypatch.setenv(\n    'DATABASE_URL', 'sqlite://')\n", false},
		{"x_test.go", "t.Setenv(\"DATABASE_URL\", \"postgres://db/test\")\n", false},
		{"x.test.ts", "const old = process.env.DATABASE_URL\nprocess.env.DATABASE_URL = 'postgres://db/test'\n", false},
		{"scripts/ci.sh", "export DATABASE_URL=postgres://db/test\npsql \"$DATABASE_URL\"\n", false},
		{"deploy/app.yml", "env:\n  DATABASE_URL: \"postgres://db/test\"\n", false},
		{"docker-compose.yml", "DATABASE_URL: ${DATABASE_URL:-postgres://db/test}\n", false},
		{".env.test", "PORT=81\n", false},
		{".env.example", other, false},
		{"env.sample", other, false},
		{".envrc", "use nix\nexport DATABASE_URL='postgres://db/dev'\n", false},
		{"migrations/env.py", "DATABASE_URL = os.environ['DATABASE_URL']\n", false},
		{"src/env.ts", "export const env = {\n  DATABASE_URL: z.string(),\n}\n", false},
		{"Makefile", "DATABASE_URL ?= postgres://db/dev\n", false},
		{"Makefile", "-include .env\nDATABASE_URL ?= postgres://db/test\n", false},
		{"Makefile", "test:\n\t" + strings.TrimSpace(other) + " go test\n", false},
		{".devcontainer/.env", other, false},
		{"web/node_modules/x/.env", other, false},
	} {
		root := t.TempDir()
		path := filepath.Join(root, c.path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(c.text), 0o600))
		must(t, os.WriteFile(filepath.Join(root, ".env"), []byte(dotenv), 0o600))
		var want []string
		if c.rival {
			want = []string{".env", c.path}
		}
		if got := environmentOf(projectWith(root, nil, "db"), filepath.Join(root, "db")).rivals("DATABASE_URL"); !slices.Equal(got, want) {
			t.Errorf("%s with %q: %v", c.path, c.text, got)
		}
	}
}
