//go:build unix

package tools

import (
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

const (
	exitInvalid   = 64
	exitHeld      = 75
	exitForbidden = 1
	twoFolders    = "resources:\n  - {name: shop, database: {url_env: DATABASE_URL}}\n  - {name: users, database: {url_env: DATABASE_URL}}\n"
)

func (s *scene) fails(code int, holder string, args ...string) string {
	s.Helper()
	cmd := s.leasefence(holder, args...)
	output, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		s.Fatalf("leasefence %s: %v, want %d\n%s", args, cmd.ProcessState, code, output)
	}
	return string(output)
}

func TestHoldersOfTwoFoldersInOneDatabaseQueue(t *testing.T) {
	s := newScene(t, tools[0], 2, true)
	s.save(".leasefence.yaml", twoFolders)
	s.save("users/1_users.sql", "CREATE TABLE users (a integer)")
	obstacle := s.obstruct(2)
	first := testkit.Start(s, s.leasefence("agent-A", "run", "shop", "--", "sh", "-c", s.command))
	testkit.Eventually(s, "the tool to reach the migration", func() bool { return s.waitsAt(2) })
	s.wantText(s.fails(exitHeld, "agent-B", "acquire", "users"), "agent-A", "database:"+s.db.Name())
	s.must("agent-B", "write", "users/notes.txt")
	second := testkit.Start(s, s.leasefence("agent-B", "run", "users", "--wait", "1m", "--", "leasefence", "migrate", "apply"))
	_ = obstacle.Rollback()
	for _, p := range []*testkit.Process{first, second} {
		if <-p.Exited(); !p.Cmd.ProcessState.Success() {
			t.Fatal(p.Output())
		}
	}
	s.wantText(second.Output(), "applied 1_users")

	s.must("agent-A", "acquire", "shop", "--shared")
	s.must("agent-C", "run", "users", "--shared", "--", "true")
	s.fails(exitHeld, "agent-B", "acquire", "users")

	// One holder may have both, and is told who took either.
	s.must("agent-A", "acquire", "shop")
	if output := s.must("agent-A", "acquire", "users"); strings.Contains(output, "nothing is fenced") {
		t.Error(output)
	}
	s.must("agent-A", "run", "shop", "--", "leasefence", "run", "users", "--", "true")
	s.server.Advance(time.Hour)
	s.must("agent-B", "run", "users", "--", "true")
	s.wantText(s.fails(exitFenced, "agent-A", "run", "shop", "--", "true"), "agent-B")
	s.must("agent-A", "state", "shop")
	s.must("agent-A", "run", "shop", "--", "true")
}

func TestAWaiterDoesNotKeepTheFoldersEditorFromMigrating(t *testing.T) {
	s := newScene(t, tools[0], 1, true)
	s.save(".leasefence.yaml", "resources: [{name: migrations, database: {url_env: DATABASE_URL}}]")
	s.must("agent-A", "acquire", "migrations", "--files")
	waiter := testkit.Start(s, s.leasefence("agent-B", "run", "migrations", "--wait", "5m", "--", "true"))
	testkit.Eventually(s, "B to queue", func() bool { return strings.Contains(s.must("agent-C", "state", "migrations"), "agent-B") })

	// Nobody is advised to wait for one who waits for them.
	if told := s.fails(exitHeld, "agent-A", "acquire", "migrations", "docs", "--wait", "5m"); strings.Contains(told, "--wait") {
		t.Error(told)
	}
	if output := s.must("agent-A", "run", "migrations", "--", "sh", "-c", s.command); strings.Contains(output, "Warning") {
		t.Error(output)
	}
	s.wantText(s.must("agent-C", "state", "migrations"), "table t1")
	s.wantText(s.must("agent-A", "status"), `You hold "migrations"`)
	s.must("agent-A", "release")
	if <-waiter.Exited(); !waiter.Cmd.ProcessState.Success() {
		t.Error(waiter.Output())
	}
}

func TestTwoDatabasesBehindOneVariableAreLeasedApartAndNeitherIsSet(t *testing.T) {
	s := newScene(t, tools[0], 1, true)
	s.save(".leasefence.yaml", twoFolders)
	s.save("shop/.env", "DATABASE_URL="+s.url.String())
	s.save("users/.env", "DATABASE_URL="+testdb.Postgres(t).Ordinary())
	s.url = &url.URL{}
	s.wantText(s.must("agent-A", "run", "shop", "users", "--", "sh", "-c", `echo "[$DATABASE_URL]"`), "[]", "shop/.env, users/.env")
	s.wantText(s.fails(exitInvalid, "agent-A", "run", "--database", "--", "true"), "DATABASE_URL stands for both")
	s.must("agent-A", "acquire", "shop")
	s.must("agent-B", "run", "users", "--", "true")
}

func TestURLThatTheCallersShellExpandedGoesThroughTheProxyOrIsRefused(t *testing.T) {
	s := newScene(t, tools[0], 1, true)
	psql, direct := append([]string{"run", "migrations", "--"}, strings.Fields(s.command)[0], "--no-psqlrc", "-Atc", `\echo :PORT`), s.url.String()
	bare, _, _ := strings.Cut(direct, "?")
	password, _ := s.url.User.Password()
	spellings := []string{
		direct, bare, strings.Replace(bare, "postgres:", "postgresql:", 1), strings.Replace(bare, "127.0.0.1", "localhost", 1),
		fmt.Sprintf("host=127.0.0.1 port=%s user=%s dbname=%s", s.url.Port(), s.url.User.Username(), s.db.Name()),
	}
	for _, spelling := range spellings {
		for _, arg := range []string{spelling, "--dbname=" + spelling} {
			if output := s.must("agent-A", append(slices.Clip(psql), arg)...); strings.TrimSpace(output) == s.url.Port() || strings.Contains(output, "Warning") {
				t.Error(arg, output)
			}
		}
		output := s.fails(exitInvalid, "agent-A", "run", "migrations", "--", "sh", "-c", s.command+" '"+spelling+"'")
		if rows, _ := s.written(); rows != 0 || strings.Contains(output, password) || !strings.Contains(output, "single quotes") {
			t.Fatal(rows, output)
		}
	}
	s.wantText(s.must("agent-B", "run", "migrations", "--", "echo", direct+"_test"), direct+"_test")
}

func TestKeyThatMayNameOnlyItsFolderStillWorks(t *testing.T) {
	s, keys := newScene(t, tools[0], 1, true), filepath.Join(t.TempDir(), "keys.yaml")
	s.save(".leasefence.yaml", twoFolders)
	key := regexp.MustCompile(`lfk_\S+`).FindString(s.must("admin", "keygen", "shop", "--keys-file", keys, "--prefix", "shop"))
	s.server = testserver.Start(t, func(cfg *server.Config) { cfg.KeysFile = keys })
	s.must("agent-A", "write", "shop/1_a.sql", "--api-key", key)
	s.must("agent-A", "run", "shop", "--api-key", key, "--", "sh", "-c", s.command)
	s.wantText(s.fails(exitForbidden, "agent-A", "run", "users", "--api-key", key, "--", "true"), `"users"`)
}

func TestRunInsideARunIsNotNoticed(t *testing.T) {
	for _, inner := range []string{"shop", "users"} {
		s := newScene(t, tools[0], 1, true)
		s.save(".leasefence.yaml", twoFolders)
		query := strings.Fields(s.command)[0] + " --no-psqlrc -Atc 'SELECT 42'"
		script := "leasefence run " + inner + " -- " + query + ` "$DATABASE_URL"`
		for want, script := range map[string]string{"42\n": script, "42\n42\n42\n": query + " && " + script + " && " + query} {
			if output := s.must("agent-A", "run", "shop", "--", "sh", "-c", script); output != want {
				t.Errorf("%s: %s", script, output)
			}
		}
		s.wantText(s.must("agent-A", "run", "shop", "--", "leasefence", "run", inner, "--", "true"), "never connected")
	}
}

func TestNameThatFencesNoDatabaseIsRefused(t *testing.T) {
	s := newScene(t, tools[0], 1, true)
	s.save(".leasefence.yaml", "resources: [{name: migrations, database: {url_env: DATABASE_URL}}]")
	s.save("other/migrations/1_a.sql", "")
	const add = `{name: "other/migrations", database:`
	s.wantText(s.fails(exitInvalid, "agent-A", "run", "other/migrations", "--", "true"), "did not start", "no database is fenced", add)
	s.wantText(s.fails(exitInvalid, "agent-A", "run", "migartions", "--", "true"), `Did you mean "migrations"?`)
	s.wantText(s.fails(exitInvalid, "agent-A", "run", "db/migrations", "--", "true"), `Did you mean "migrations"?`)
	s.must("agent-A", "run", "migrations/1_a.sql", "--", "sh", "-c", s.command)
	s.wantText(s.must("agent-A", "state", "migrations"), "table t1", "changed the schema")
	s.wantText(s.must("agent-A", "init"), add)
	s.wantText(s.must("agent-A", "doctor"), add)

	s.save(".leasefence.yaml", "resources: [other/migrations, {name: shop, database: {url_env: DATABASE_URL, dir: migrations}}]")
	for _, name := range []string{"other/migrations", "ship", "docs", "port:8080"} {
		if output := s.must("agent-A", "run", name, "--", "true"); output != "" {
			t.Error(name, output)
		}
	}
	if output := s.must("agent-A", "doctor"); strings.Contains(output, "not listed") {
		t.Error(output)
	}
	s.wantText(s.fails(exitInvalid, "agent-A", "run", "migrations", "--", "true"), "no database is fenced")
}
