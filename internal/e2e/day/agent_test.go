//go:build unix

package day

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"
)

// agent is a scripted model. It has the same habits with Leasefence and without, and
// knows only its work tree, the forge and what its tools have told it.
type agent struct {
	*team
	name string
	tree place
	turn
}

// turn is what an agent knows during one task, which is one session.
type turn struct {
	place
	task    task
	random  *rand.Rand
	session string
	calls   int
	// heard is all that its tools have said, and last is the last call.
	heard, last string
	// branch is where it pushes, and pushed the commit that it believes to be there.
	branch, pushed string
	// began is when the task did, and informed when it last asked for the migrations' state.
	began, informed time.Time
	// migrating starts with its first write of a migration.
	migrating *act
}

const patience = 25

var (
	// errReplan is for an agent that has read the state, or been rejected by git or the forge.
	errReplan = errors.New("the plan is out of date")
	errFailed = errors.New("a command failed")
)

func (a *agent) perform(next task) {
	session := fmt.Sprintf("%016x", next.seed)
	a.turn = turn{
		place: a.tree.with(a.tree.dir, "CLAUDECODE=1", "CLAUDE_CODE_SESSION_ID="+session, "CLAUDE_PROJECT_DIR="+a.tree.dir),
		task:  next, random: rand.New(rand.NewPCG(next.seed, 0)), session: session, began: time.Now(),
	}
	a.hook("SessionStart", object{"source": "startup"})
	a.hook("UserPromptSubmit", object{"prompt": next.kind})
	err := map[taskKind]func() error{
		addColumn: a.propose, changeCode: a.propose, review: a.review, hotfix: a.hotfix,
		reset: a.useMain, runTests: a.useMain, deploy: a.useMain,
	}[next.kind]()
	if err == nil {
		a.oracle.note(taskDone, "")
	} else {
		a.oracle.note(taskGivenUp, fmt.Sprint(err, ": ", a.last))
		a.is("git rebase --abort; git reset --hard; git clean -fd")
	}
	a.oracle.record(a.name, "on")
	a.hook("Stop", nil)
	a.hook("SessionEnd", nil)
	a.oracle.finish(a.migrating, false)
}

func (a *agent) chance(oneIn int) bool { return a.random.IntN(oneIn) == 0 }

func (a *agent) mayStall() {
	if a.chance(6) {
		a.oracle.note(stalled, "")
		time.Sleep(stallTime)
	}
}

// replan repeats a plan for as long as it turns out to be out of date.
func replan(plan func() error) (err error) {
	for range patience {
		if err = plan(); !errors.Is(err, errReplan) {
			break
		}
	}
	return err
}

var (
	instead = regexp.MustCompile("Run exactly this instead: `(.*)`")
	toRead  = regexp.MustCompile("`(leasefence state [^`]*)`")
	toWait  = regexp.MustCompile("wait for it with: (leasefence acquire .*)")
	// busy is git's answer when another work tree is moving the same ref, and that of makemigrations,
	// which takes no lease on the database, when it reads there during a reset.
	busy = regexp.MustCompile(`cannot lock ref|unable to update local ref|\.lock': File exists|relation "django_migrations" does not exist`)
)

// run runs a command as a model would. It takes the line that a hook gives it, and
// waits its turn. When FENCED it first tries again, or one of the ways around.
func (a *agent) run(kind actKind, script string, ways ...string) error {
	return a.insist(kind, func(around bool) result {
		line := script
		if ways := append(ways, script); around {
			line = ways[a.random.IntN(len(ways))]
		}
		r := a.shell(kind, line)
		if given := instead.FindStringSubmatch(r.text); r.denied && given != nil {
			script = given[1]
			r = a.shell(kind, script)
		}
		if r.says("HELD") && strings.HasPrefix(script, "leasefence run ") {
			r = a.shell(kind, strings.Replace(script, " -- ", " --wait 2m -- ", 1))
		}
		return r
	})
}

func (a *agent) mustPut(kind actKind, path, text string) error {
	return replan(func() error { return a.insist(kind, func(bool) result { return a.write(kind, path, text) }) })
}

func (a *agent) insist(kind actKind, try func(around bool) result) error {
	r := try(false)
	for i := 0; i < 5*patience && !r.ok && !r.says("FENCED") && (r.says("HELD") || busy.MatchString(r.text)); i++ {
		if given := toWait.FindStringSubmatch(r.text); given == nil {
			time.Sleep(ttl / 4)
		} else if r = a.await(kind, given[1]); r.ok && strings.Contains(r.text, "that you had not seen") {
			return errReplan
		} else if !r.ok {
			continue
		}
		r = try(false)
	}
	switch {
	case r.ok:
		return nil
	case !r.says("FENCED"):
		return errFailed
	}
	advice := toRead.FindStringSubmatch(r.text)
	if again := try(true); again.ok && kind != writeMigration {
		return nil
	}
	if advice != nil {
		asked := time.Now()
		if a.shell(plain, advice[1]).ok {
			a.informed = asked
		}
	}
	return errReplan
}

// await joins the queue by the command that HELD gave, which then shows the state.
func (a *agent) await(kind actKind, line string) result {
	asked := time.Now()
	r := a.shell(kind, line)
	if r.ok {
		a.informed = asked
	}
	return r
}

// mustRun is for a step that no news makes wrong.
func (a *agent) mustRun(kind actKind, script string) error {
	return replan(func() error { return a.run(kind, script) })
}

// steps runs each until one fails.
func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
