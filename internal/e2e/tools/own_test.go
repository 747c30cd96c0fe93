//go:build unix

package tools

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

const exitUnavailable = 69

func TestHoldersWithADatabaseEachDoNotWaitAndTwoSpellingsDo(t *testing.T) {
	s, other := newScene(t, tools[1], 2, true), testdb.Postgres(t)
	other.Exec("CREATE TABLE commits (n integer)")
	obstacle := s.obstruct(2)
	first := testkit.Start(s, s.leasefence("agent-A", "run", "--database", "--", "sh", "-c", s.command))
	testkit.Eventually(s, "the tool to reach the migration", func() bool { return s.waitsAt(2) })

	s.env = []string{"DATABASE_URL=" + strings.Replace(s.db.URL, "127.0.0.1", "localhost", 1)}
	s.wantText(s.fails(exitHeld, "agent-B", "run", "--database=DATABASE_URL", "--", "true"), "agent-A")
	s.fails(exitHeld, "agent-B", "acquire", "migrations")
	s.must("agent-B", "write", "migrations/notes.txt")
	s.env = []string{"DATABASE_URL=" + other.URL}
	s.wantText(s.must("agent-B", "run", "--database", "--", "leasefence", "migrate", "apply"), "applied 0002_step")
	s.wantText(s.fails(exitInvalid, "agent-B", "state", "--database=OTHER_URL"), "DATABASE_URL")

	s.env = nil
	_ = obstacle.Rollback()
	s.wantEnd(first, 0, 2)
	s.wantText(s.must("agent-B", "state", "--database"), `has version "2" (by "agent-A"`)
}

func TestFileIsWrittenWhileItsDatabaseIsOutOfReach(t *testing.T) {
	s := newScene(t, tools[1], 1, true)
	edit := func() string {
		hook := s.leasefence("agent-A", "hook", "claude")
		hook.Stdin = strings.NewReader(fmt.Sprintf(`{"hook_event_name": "PreToolUse", "session_id": "a", "cwd": %q, "tool_name": "Write",
			"tool_input": {"file_path": %q, "content": ""}}`, s.dir, filepath.Join(s.dir, "migrations", "0002_new.sql")))
		output, err := hook.CombinedOutput()
		if err != nil || strings.Contains(string(output), `"deny"`) {
			t.Fatal(err, string(output))
		}
		return string(output)
	}
	// A stale session, which only a seal of the database ends.
	obstacle := s.obstruct(1)
	stale := testkit.Start(s, s.leasefence("agent-Z", "run", "--database", "--ttl", "30m", "--", "sh", "-c", s.command))
	testkit.Eventually(s, "the tool to reach the migration", func() bool { return s.waitsAt(1) })
	s.signal(syscall.SIGSTOP, stale.Cmd.Process.Pid)
	s.server.Advance(time.Hour)

	for _, link := range []string{"", fmt.Sprintf("postgres://u@127.0.0.1:%d/app", testkit.FreePort(t))} {
		s.env = []string{"DATABASE_URL=" + link}
		s.must("agent-B", "write", fmt.Sprintf("migrations/notes%d.txt", len(link)))
	}
	s.wantText(edit(), "migrations")
	holder := regexp.MustCompile(`"holder":"([^"]+)"`).FindStringSubmatch(s.must("agent-B", "leases", "migrations", "--json"))[1]
	s.wantText(s.fails(exitUnavailable, "agent-B", "run", "--database", "--", "true"), "cannot reach")
	if s.env = []string{"LEASEFENCE_HOLDER=" + holder}; !s.waitsAt(1) {
		t.Fatal("an edit sealed the database")
	}
	s.must("agent-A", "run", "staging", "--", "true")
	if s.wantText(s.must("agent-A", "run", "--", "true"), "is for its files"); !s.waitsAt(1) {
		t.Fatal("a run that did not name the database sealed it")
	}
	s.must("agent-A", "run", "migrations", "--", "true")
	_ = obstacle.Rollback()
	s.signal(syscall.SIGCONT, stale.Cmd.Process.Pid)
	s.wantEnd(stale, exitFenced, 0)
}

func TestDatabaseThatIsAheadOfTheCheckoutIsExplained(t *testing.T) {
	s := newScene(t, tools[2], 2, true)
	git := s.git
	git("init", "--initial-branch=main")
	git("add", "--", ".", ":!migrations/versions/step_2.py")
	git("commit", "--message=First")
	git("switch", "--create", "money")
	git("add", ".")
	git("commit", "--message=Second")
	s.must("agent-B", s.runArgs("")...)
	git("switch", "main")

	cmd := s.leasefence("agent-A", s.runArgs("")...)
	output, err := cmd.CombinedOutput()
	before, after, _ := strings.Cut(string(output), "Can't locate revision")
	if err == nil || cmd.ProcessState.ExitCode() == exitFenced {
		t.Fatal(err, string(output))
	}
	for _, text := range []string{before, after[strings.LastIndex(strings.TrimSpace(after), "\n")+1:]} {
		s.wantText(text, `"r2" (by "agent-B"`, `Merge "money"`, "a database of your own")
	}
	git("merge", "money")
	if output := s.must("agent-A", s.runArgs("")...); strings.Contains(output, "ahead") {
		t.Error(output)
	}
}

func TestTimelineShowsOnlyTheVersionThatWentAroundRun(t *testing.T) {
	s := newScene(t, tools[1], 3, true)
	directly := func(command string) {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
		if cmd.Dir, cmd.Env = s.dir, s.leasefence("nobody").Env; cmd.Run() != nil {
			t.Fatal(command)
		}
	}
	step := s.command + "-by-one"
	directly(step)
	s.must("agent-A", "run", "migrations", "--", "sh", "-c", step)
	directly(step)
	if timeline := s.must("agent-A", "timeline"); strings.Count(timeline, "BYPASS") != 1 || !strings.Contains(timeline, `version "3" is in`) {
		t.Fatal(timeline)
	}
}
