//go:build unix

package tools

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

func (s *scene) git(args ...string) {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), "git", append([]string{"-C", s.dir, "-c", "user.name=a", "-c", "user.email=a@example.com"}, args...)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		s.Fatal(args, err, string(output))
	}
}

// branchOff leaves s on main, and returns a work tree on the branch money, which has one more file.
func (s *scene) branchOff(file string) *scene {
	other := *s
	other.dir = filepath.Join(s.TempDir(), "money")
	s.git("init", "--initial-branch=main")
	s.git("add", "--", ".", ":!"+file)
	s.git("commit", "--message=First")
	s.git("switch", "--create", "money")
	s.git("add", ".")
	s.git("commit", "--message=Second")
	s.git("switch", "main")
	s.git("worktree", "add", other.dir, "money")
	return &other
}

func onDatabase(script string, flags ...string) []string {
	return append(append([]string{"run", "--database"}, flags...), "--", "sh", "-c", script)
}

func TestResetOfAnothersUnmergedMigrationIsStoppedOrItsAuthorIsTold(t *testing.T) {
	for _, c := range []struct {
		tool          tool
		file, version string
	}{
		{tools[1], "migrations/0002_step.sql", "2"},
		{tools[2], "migrations/versions/step_2.py", "r2"},
		{tool{name: "mariadb", database: testdb.MariaDB, write: gooseFiles}, "migrations/0002_step.sql", "0002_step"},
	} {
		t.Run(c.tool.name, func(t *testing.T) {
			t.Parallel()
			a := newScene(t, c.tool, 2, true)
			query := "mysql --no-defaults -u " + a.url.User.Username() + " " + a.db.Name() + " -e "
			drop, migrate := fmt.Sprintf("DROP DATABASE %s; CREATE DATABASE %[1]s; USE %[1]s", a.db.Name()), "leasefence migrate apply"
			if a.db.Kind == testdb.KindPostgres {
				a.db.Exec("ALTER SCHEMA public OWNER TO " + a.url.User.Username())
				query, drop, migrate = testdb.PostgresProgram(t, "psql")+" -qXc ", "DROP SCHEMA public CASCADE; CREATE SCHEMA public", a.command
			}
			reset := query + "'" + drop + "; CREATE TABLE commits (n integer)' && " + migrate
			b := a.branchOff(c.file)
			b.must("agent-B", onDatabase(migrate)...)

			a.must("agent-A", onDatabase(query+"'CREATE TABLE scratch (a int); DROP TABLE scratch'")...)
			for range 2 {
				a.wantText(a.fails(exitFenced, "agent-A", onDatabase(reset)...), "FENCED: the command was stopped before it reset",
					`"`+c.version+`" (by "agent-B"`, `Merge "money"`, "--take-over")
			}
			if a.db.Columns("t2") == nil {
				t.Fatal("the reset was made")
			}
			a.wantText(a.must("agent-A", "timeline"), "FENCED")

			a.must("agent-A", onDatabase(reset, "--take-over")...)
			// It is a warning, or a refusal where the reset is news in itself.
			told, _ := b.leasefence("agent-B", onDatabase(query+"'SELECT 1'")...).CombinedOutput()
			b.wantText(strings.Replace(string(told), "undid another's", "has undone the version", 1), `"agent-A"`, `on branch "main"`, "has undone the version "+c.version)
			b.wantText(b.must("agent-B", "state", "migrations"), "undid another's "+c.version)
			b.must("agent-B", onDatabase(migrate)...)

			// Alone, it may reset its own work from any branch, in any session.
			b.git("switch", "--detach", "main")
			for _, holder := range []string{"agent-B2", "agent-B"} {
				if output := b.must(holder, onDatabase(reset)...); strings.Contains(output, "undone") {
					t.Error(output)
				}
			}
		})
	}
}

func TestToolThatWouldSkipAMigrationDoesNotStart(t *testing.T) {
	a := newScene(t, tools[1], 2, true)
	b := a.branchOff("migrations/0002_step.sql")
	b.must("agent-B", onDatabase(a.command)...)
	b.git("mv", "migrations/0002_step.sql", "migrations/0002_renamed.sql")
	b.must("agent-C", onDatabase(a.command)...)

	a.save("migrations/0002_mine.sql", "-- +goose Up\nCREATE TABLE mine (a int);\n")
	a.must("agent-A", "state", "--database")
	a.wantText(a.fails(exitFenced, "agent-A", onDatabase(a.command)...), "did not start", `"agent-B"`, `SKIP your "0002_mine"`, "renumber")
	a.git("add", ".")
	a.git("mv", "migrations/0002_mine.sql", "migrations/0003_mine.sql")
	if a.must("agent-A", onDatabase(a.command)...); a.db.Columns("mine") == nil {
		t.Fatal("the renumbered migration was not applied")
	}
}

func TestStateOfTheDatabaseLiftsItsFoldersNews(t *testing.T) {
	a := newScene(t, tools[1], 2, true)
	b := a.branchOff("migrations/0002_step.sql")
	a.save("migrations/0003_mine.sql", "-- +goose Up\nCREATE TABLE mine (a int);\n")
	b.must("agent-B", onDatabase(a.command)...)
	a.wantText(a.fails(exitFenced, "agent-A", onDatabase(a.command)...), "changes that you have not seen")
	a.wantText(a.must("agent-A", "state", "--database"), "0002_step.sql", "CREATE TABLE t2")
	a.must("agent-A", onDatabase(a.command)...)
}

func TestTransactionThatALostLeasePreparedIsRolledBack(t *testing.T) {
	s := newScene(t, tools[0], 0, true)
	query := strings.Fields(s.command)[0] + " -Xc "
	prepare := query + `"BEGIN; INSERT INTO commits VALUES ($$); PREPARE TRANSACTION '` + s.db.Name() + `'"`
	if output := s.must("agent-A", onDatabase(prepare)...); output != "BEGIN\nINSERT 0 1\nPREPARE TRANSACTION\n" {
		t.Error(output)
	}
	s.must("agent-B", onDatabase(query+`"COMMIT PREPARED '`+s.db.Name()+`'"`)...)

	prepared := func() bool {
		return s.db.Strings("SELECT gid FROM pg_prepared_xacts WHERE database = current_database()") != nil
	}
	run, _ := s.startHeld(prepare + "; ")
	testkit.Eventually(s, "the transaction to be prepared", prepared)
	s.signal(syscall.SIGSTOP, run.Cmd.Process.Pid)
	s.server.Advance(time.Hour)
	if s.must("agent-B", "acquire", "migrations"); prepared() {
		t.Fatal("it can still be committed")
	}
	s.wantText(s.must("agent-B", "timeline"), "rolled back the prepared transaction")
	s.save("go", "")
	s.signal(syscall.SIGCONT, run.Cmd.Process.Pid)
	s.wantEnd(run, exitFenced, 1)
}
