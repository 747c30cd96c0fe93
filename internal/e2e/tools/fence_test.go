//go:build unix

package tools

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

const (
	// A tool is frozen within its first lastFreeze migrations at each of three moments,
	// which leaves it over 500 stale commits to try.
	migrations = 180
	lastFreeze = 12
	// fewMigrations is enough where all of them land.
	fewMigrations = 25
	exitFenced    = 77
)

type moment string

const (
	beforeConnecting moment = "before it connects"
	inStatement      moment = "in a statement"
	afterStatement   moment = "after a statement"
)

func eachTool(t *testing.T, test func(t *testing.T, tool tool)) {
	t.Helper()
	for _, tool := range tools {
		t.Run(tool.name, func(t *testing.T) {
			t.Parallel()
			test(t, tool)
		})
	}
}

func TestToolAloneDoesNotNotice(t *testing.T) {
	eachTool(t, func(t *testing.T, tool tool) {
		s := newScene(t, tool, fewMigrations, true)
		s.must("agent-B", "state", "migrations")
		if output := s.must("agent-A", s.runArgs("")...); strings.Contains(output, "fenced") {
			t.Error(output)
		}
		if rows, tables := s.written(); rows != fewMigrations || tables != fewMigrations {
			t.Fatalf("%d rows and %d tables", rows, tables)
		}
		state := s.must("agent-B", "state", "migrations")
		s.wantText(state, "added table t25 (a int")
		if strings.Contains(state, "has version") {
			s.wantText(state, `(by "agent-A", token`)
		}
		if strings.Contains(state, "NOT IN THIS CHECKOUT") || strings.Contains(state, "no token on record") {
			t.Error(state)
		}
	})
}

func TestFrozenToolCommitsNothingAfterTheNextAcquire(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("LEASEFENCE_TEST_SEED"), 10, 64)
	eachTool(t, func(t *testing.T, tool tool) {
		random, pending := rand.New(rand.NewPCG(seed, uint64(len(tool.name)))), 0
		for _, when := range []moment{beforeConnecting, inStatement, afterStatement} {
			s, at := newScene(t, tool, migrations, true), 1+random.IntN(lastFreeze)
			run, done, landed := s.takeOver(when, at)
			if pending += migrations - done; landed != 0 || run.Cmd.ProcessState.ExitCode() != exitFenced {
				t.Fatalf("seed %d, frozen %s of migration %d: %d stale writes landed, and run ended with %v", seed, when, at, landed, run.Cmd.ProcessState)
			}
			s.wantText(run.Output(), "FENCED", "agent-B")
			s.wantText(s.must("agent-B", "timeline"), "FENCED")
		}
		if t.Logf("0 of %d stale commits landed", pending); pending < 500 {
			t.Fatal("that is too few")
		}
	})
}

func TestWithoutTheProxyAFrozenToolCommitsAndRunSaysSo(t *testing.T) {
	eachTool(t, func(t *testing.T, tool tool) {
		s := newScene(t, tool, fewMigrations, false)
		run, _, landed := s.takeOver(afterStatement, 3)
		if t.Logf("%d stale writes landed", landed); landed == 0 {
			t.Fatal("the test cannot fail")
		}
		s.wantText(run.Output(), "not fenced", "proxy: true")
	})
}

// takeOver stops run and its command at a migration, lets another holder acquire, and
// continues them. It returns how many migrations were done at the acquire, and how
// many rows and tables came after it.
func (s *scene) takeOver(when moment, at int) (run *testkit.Process, done, landed int) {
	s.Helper()
	obstacle, err := s.db.Pool.BeginTx(s.Context(), nil)
	if err == nil {
		_, err = obstacle.ExecContext(s.Context(), step(at)[1])
	}
	if err != nil {
		s.Fatal(err)
	}
	run = testkit.Start(s, s.leasefence("agent-A", s.runArgs("echo $$ > pid; until [ -e go ]; do sleep 0.02; done; ")...))
	command := s.commandPID()
	if when != beforeConnecting {
		s.save("go", "")
		testkit.Eventually(s, "the tool to reach the migration", func() bool { return s.waitsAt(at) })
	}
	s.signal(syscall.SIGSTOP, run.Cmd.Process.Pid, command)
	if s.save("go", ""); when != inStatement {
		_ = obstacle.Rollback()
		testkit.Eventually(s, "the statement to end", func() bool { return !s.waitsAt(at) })
	}

	s.server.Advance(time.Hour)
	s.must("agent-B", "acquire", "migrations")
	rows, tables := s.written()
	_ = obstacle.Rollback()
	s.signal(syscall.SIGCONT, command, run.Cmd.Process.Pid)
	select {
	case <-run.Exited():
	case <-time.After(2 * testkit.Patience):
		s.Fatal("run did not end")
	}
	rowsAfter, tablesAfter := s.written()
	return run, rows, rowsAfter - rows + tablesAfter - tables
}

func (s *scene) waitsAt(migration int) bool {
	query := "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND usename <> 'admin' AND query LIKE '%%VALUES (%d)%%'"
	if s.db.Kind == testdb.KindMariaDB {
		query = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND user <> 'admin' AND info LIKE '%%VALUES (%d)%%'"
	}
	return s.db.Strings(fmt.Sprintf(query, migration)) != nil
}

func TestCommandsInsideRunUseTheDatabaseItself(t *testing.T) {
	s := newScene(t, tools[1], 2, true)
	output := s.must("agent-A", "run", "migrations", "--", "sh", "-c", "leasefence state migrations && leasefence migrate apply")
	s.wantText(output, "postgres://"+s.url.Host+"/", "applied 0002_step")
}

// BenchmarkProxy times a tool's 500 migrations under run, with the proxy and without by turns.
// Set LEASEFENCE_TEST_FSYNC=on for a PostgreSQL that syncs its commits.
func BenchmarkProxy(b *testing.B) {
	for _, tool := range tools {
		b.Run(tool.name, func(b *testing.B) {
			took := map[bool]time.Duration{}
			for b.Loop() {
				for _, proxy := range []bool{false, true} {
					s := newScene(b, tool, 500, proxy)
					began := time.Now()
					s.must("agent-A", s.runArgs("")...)
					took[proxy] += time.Since(began)
				}
			}
			b.ReportMetric(took[false].Seconds()/float64(b.N), "direct-s")
			b.ReportMetric(100*(took[true].Seconds()/took[false].Seconds()-1), "added-%")
		})
	}
}
