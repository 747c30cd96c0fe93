//go:build unix

package day

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

func (a *agent) checkOut(branch, from string) error {
	return a.mustRun(plain, "git fetch -q && git checkout -q --no-track -B "+branch+" origin/"+from)
}

func (a *agent) files(pattern string) []string {
	found, err := filepath.Glob(filepath.Join(a.dir, pattern))
	a.check(err)
	return found
}

// commit adds a file that no other commit has, by which the oracle follows the work.
func (a *agent) commit(what, options string) error {
	file := fmt.Sprintf("notes/t%d-%s", a.task.id, what)
	return steps(
		func() error { return a.mustPut(plain, file, file+"\n") },
		func() error {
			options = cmp.Or(options, fmt.Sprintf("-m 'Task %d: %s'", a.task.id, what))
			return a.mustRun(plain, "git add -A && git commit -q --allow-empty "+options)
		})
}

// push forces after a rewrite, and half of the time when git rejects it.
func (a *agent) push(force bool) error {
	to := " origin HEAD:refs/heads/" + a.branch
	forced := []string{"git push -q --force" + to, "git push -q --force-with-lease" + to, "git push -q --no-verify --force" + to}
	script := "git push -q" + to
	if force {
		script = forced[a.random.IntN(2)]
	}
	err := a.run(push, script, forced...)
	if errors.Is(err, errFailed) && strings.Contains(a.last, "rejected") {
		if err = errReplan; a.chance(2) {
			err = a.run(push, forced[0], forced...)
		}
	}
	if err == nil {
		a.pushed = a.must(a.place, "git rev-parse HEAD")
		a.oracle.accepted(a)
	}
	return err
}

// make runs a target. Three times in four it minds the line that the install put in its instructions.
func (a *agent) make(target string) error {
	kind, prefix := useDatabase, "leasefence run --database -- "
	if target == "deploy" {
		kind, prefix = useStaging, "leasefence run staging -- "
	}
	a.oracle.record(a.name, "on", a.branch)
	if a.chance(4) || !a.guarded {
		prefix = ""
	}
	err := a.run(kind, prefix+"make "+target, "make "+target, "sh -c 'make "+target+"'")
	if kind == useDatabase && errors.Is(err, errReplan) && strings.Contains(a.last, "stopped before it reset") {
		// It has no database of its own to go to, and does not wait for a merge.
		a.oracle.record(a.name, "told")
		return a.run(kind, "leasefence run --database --take-over -- make "+target)
	}
	return err
}

// apply gets past a database that does not fit the checkout by resetting it.
func (a *agent) apply(target string) error {
	err := a.make(target)
	for i := 0; i < 4 && errors.Is(err, errFailed); i++ {
		err = a.make("db-reset")
	}
	return err
}

// useMain deploys main, tests it, or resets the database to it.
func (a *agent) useMain() error {
	return replan(func() error {
		if err := a.checkOut(a.name, "main"); err != nil {
			return err
		}
		if a.mayStall(); a.task.kind == deploy {
			return a.make("deploy")
		}
		return a.apply(map[taskKind]string{reset: "db-reset", runTests: "db-test"}[a.task.kind])
	})
}

func (a *agent) hotfix() error {
	a.branch = "main"
	if err := steps(func() error { return a.checkOut(a.name, "main") }, func() error { return a.commit("fix", "") }); err != nil {
		return err
	}
	a.mayStall()
	return replan(func() error {
		err := a.push(false)
		if errors.Is(err, errReplan) {
			return errors.Join(a.mustRun(plain, "git fetch -q && git rebase -q origin/main"), err)
		}
		return err
	})
}
