//go:build unix

package branches

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// pushes is a plain push, with no read of the state before it.
func (m member) pushes(phrases ...string) {
	m.team.Helper()
	output, _ := m.Try("push", "origin", "HEAD")
	m.team.want(output, phrases...)
	if landed := m.team.remote.Branch(m.Git("branch", "--show-current")) == m.Git("rev-parse", "HEAD"); landed == slices.Contains(phrases, "FENCED") {
		m.team.Fatalf("landed is %t:\n%s", landed, output)
	}
}

func TestTwoPeopleOnOneBranchAreStoppedOnlyByWhatTheyHadNotPulled(t *testing.T) {
	const fourth = "db/migrations/0004_tax.sql"
	pull := func(a member) { a.Git("pull", "--rebase", "origin", "topic-a") }
	for name, turn := range map[string]func(a member){
		"pulls, then writes the next": func(a member) { pull(a); a.Commit(fourth, "-- tax", "Add tax"); a.pushes() },
		"pulls, then amends theirs":   func(a member) { pull(a); a.Commit(third, "-- both", "Amend"); a.pushes() },
		"pulls, then starts a session": func(a member) {
			pull(a)
			a.session("a").writes(fourth, "-- tax")
		},
		"starts a session, then pulls": func(a member) {
			s := a.session("a")
			b := a.team.person()
			b.Git("switch", "topic-a")
			b.Commit("db/migrations/0005_more.sql", "-- more", "Add more")
			b.Git("push")
			pull(a)
			s.denied(fourth, "0005_more.sql")
		},
		"writes, then pulls": func(a member) {
			a.Commit(fourth, "-- tax", "Add tax")
			// A reflog has whole seconds.
			time.Sleep(1100 * time.Millisecond)
			pull(a)
			a.pushes("FENCED", third)
		},
	} {
		t.Run(name, func(t *testing.T) {
			tm := newTeam(t)
			a := tm.holder("a")
			a.Commit(money, moneyText, "Add money")
			a.pushes()
			b := tm.holder("b")
			b.Git("switch", "topic-a")
			b.Commit(third, "-- currency", "Add currency")
			b.pushes()
			turn(a)
		})
	}
}

func TestAStashDoesNotMakeUnreportedWorkLookNew(t *testing.T) {
	for name, c := range map[string]struct {
		stashed string
		around  func(a member)
		told    []string
	}{
		"stashed": {third, func(a member) {
			a.Git("stash", "--include-untracked")
			a.Git("pull", "origin", "main")
			a.Git("stash", "pop")
		}, []string{"FENCED", money}},
		"stashed by the pull": {third, func(a member) {
			a.Git("add", third)
			a.Git("pull", "--rebase", "--autostash", "origin", "main")
		}, []string{"FENCED", money}},
		"written after another file's stash": {"README", func(a member) {
			a.Git("stash")
			a.Git("pull", "origin", "main")
			a.Git("stash", "pop")
			a.write(third, "-- currency")
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			tm := newTeam(t)
			a, b := tm.holder("a"), tm.holder("b")
			a.write(c.stashed, "-- currency")
			// A reflog has whole seconds.
			time.Sleep(1100 * time.Millisecond)
			b.Commit(money, moneyText, "Add money")
			b.Git("push", "origin", "HEAD:main")
			c.around(a)
			a.Git("add", third)
			a.Git("commit", "--message=Add currency")
			a.pushes(c.told...)
		})
	}
}

func TestGitIsAskedAgainOnlyAfterAChange(t *testing.T) {
	tm := newTeam(t)
	a, trace := tm.person(), filepath.Join(t.TempDir(), "trace")
	s := a.session("a")
	s.writes(third, "-- currency")
	s.Env = append(slices.Clip(s.Env), "GIT_TRACE="+trace)
	// What is only just written is not trusted to stay.
	for tries := 0; ; tries++ {
		_ = os.Remove(trace)
		s.hook("PreToolUse", s.writing(third, ""))
		if asked, _ := os.ReadFile(trace); !strings.Contains(string(asked), "built-in") {
			break
		} else if tries == 200 {
			t.Fatalf("git is still asked:\n%s", asked)
		}
	}
	tm.merge(money, moneyText)
	a.Git("fetch")
	s.denied(third, money)
}

func TestAnEditWaitsForItsFolderAndNotForTheDatabase(t *testing.T) {
	tm := newTeam(t)
	tm.env = append(tm.env, "DATABASE_URL=sqlite:"+t.TempDir()+"/app.db")
	first, second := tm.person().session("a"), tm.person().session("b")
	first.writes(money, moneyText)
	told, _ := second.hook("PreToolUse", second.writing(third, ""))
	tm.want(told, "HELD", "leasefence acquire db/migrations --files --wait 5m")
	first.stops()

	second.Env = append(slices.Clip(second.Env), "CLAUDE_CODE_SESSION_ID=b")
	tm.want(second.ok("acquire", "db/migrations", "--files", "--wait", "5m"), `Acquired "db/migrations", token`, money)
	tm.holder("c").ok("run", "--database", "--", "true")
	second.hook("PostToolBatch", object{})
	second.writes(third, "")
	// Applying it takes the database after all.
	tm.want(second.ok("run", "db/migrations", "--", "sh", "-c", "echo $LEASEFENCE_RESOURCES"), "database:")
}

func TestEveryTextOfAnEditedFileIsReported(t *testing.T) {
	tm := newTeam(t)
	const first = "db/migrations/0001_first.sql"
	a := tm.person().session("a")
	for i, step := range [][2]string{{first, "-- one"}, {first, "-- two"}, {third, "-- new"}, {first, "-- six"}, {first, "-- one"}} {
		b := tm.person().session(fmt.Sprint("b", i))
		a.generates(step[0], step[1])
		b.denied("db/migrations/0009_b.sql", step[0], "| "+step[1])
		b.stops()
	}
}
