package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/guard/database/tables"
	"github.com/leasefence/leasefence/internal/migration"
)

// step is one script, and what becomes of one version's record.
type step struct {
	version    int64
	file       string
	statements []migration.Statement
	// loose is true if a failure cannot be rolled back.
	loose bool
	// before and after are nil for no record. A loose step has during meanwhile.
	before, after *Record
	during        Record
}

func (run Runner) newStep(script migration.Script, before, after *Record) (step, error) {
	statements, err := script.Statements(run.Dialect)
	if err != nil {
		return step{}, api.Errorf(api.CodeInvalid, "%s. Nothing was run. %s", server.HidePasswords(err.Error()), run.runAdvice())
	}
	st := step{file: script.File, statements: statements, before: before, after: after}
	st.loose = script.NoTransaction || run.Dialect == migration.MySQL && !migration.OnlyData(statements)
	if after != nil {
		st.during = *after
		st.during.State = StateHalfApplied
	} else {
		st.during = *before
		st.during.State = StateHalfRolledBack
	}
	st.version = st.during.Version
	return st, nil
}

// series is a number of writes, each planned on what the one before it left.
type series struct {
	Runner
	fence guard.Fence
	// checked is true once the records were compared in full.
	checked bool
	// kept is an SQLite connection that the last script left as it found it. A new
	// one would read the whole schema again.
	kept *tables.Session
}

func (r *series) close() {
	if r.kept != nil {
		r.kept.Close()
	}
}

// writer runs steps under one hold of the lock.
type writer struct {
	*tables.Session
	// left describes what a failure now would leave behind. It is empty while
	// everything can still be rolled back.
	left string
	// committing is true once the last COMMIT may have been sent.
	committing bool
}

func (run Runner) write(ctx context.Context, fence guard.Fence, planned History, steps ...step) error {
	r := series{Runner: run, fence: fence}
	defer r.close()
	return r.write(ctx, planned, steps...)
}

// write runs steps, if under the lock the records are still those that the
// steps were planned from. Steps with no loose one among them commit as one.
func (r *series) write(ctx context.Context, planned History, steps ...step) (err error) {
	w := writer{Session: r.kept}
	if r.kept = nil; w.Session == nil {
		if w.Session, err = r.Open(ctx); err != nil {
			return r.diagnose(ctx, r.fence, err, "")
		}
	}
	reusable, err := r.attempt(ctx, &w, planned, steps)
	if err == nil && reusable && w.Unlock(ctx) == nil {
		r.kept = w.Session
	} else {
		w.Close()
	}
	switch {
	case err == nil:
		return nil
	case w.committing && !server.Answered(err):
		err = r.findOutcome(ctx, r.fence, steps[len(steps)-1], err, w.left)
	default:
		err = r.diagnose(ctx, r.fence, err, w.left)
	}
	if err != nil && w.left != "" {
		return partialError{err}
	}
	return err
}

func (r *series) attempt(ctx context.Context, w *writer, planned History, steps []step) (reusable bool, err error) {
	loose := slices.ContainsFunc(steps, func(st step) bool { return st.loose })
	verify := func() error { return nil }
	if r.Dialect == migration.SQLite {
		var statements []migration.Statement
		for _, st := range steps {
			statements = append(statements, st.statements...)
		}
		if verify, err = setForeignKeys(ctx, w.Session, statements, loose); err != nil {
			return false, err
		}
		reusable = !loose && !migration.ChangesConnection(statements)
	}
	if err := w.Enter(ctx, r.fence, loose); err != nil {
		return false, err
	}
	if err := r.compare(ctx, w.Session, planned, steps); err != nil {
		return false, err
	}
	return reusable, w.runAll(ctx, steps, verify)
}

// compare reads every record the first time. After that, another process under the
// same lease would have undone the last version or applied the next, so those two tell.
func (r *series) compare(ctx context.Context, s *tables.Session, planned History, steps []step) error {
	var versions []int64
	if r.checked {
		planned = planned[len(planned)-1:]
		versions = []int64{planned[0].Version, steps[0].version}
	}
	r.checked = true
	now, err := readHistory(ctx, s, false, versions...)
	if err == nil && !slices.EqualFunc(now, planned, func(a, b Record) bool { return a.Version == b.Version && a.Stamp() == b.Stamp() }) {
		return api.Fenced(api.Refusal{Reason: api.ReasonChanged, Resource: r.Resource.Name},
			"Another process changed the applied migrations just now.")
	}
	return err
}

func (w *writer) runAll(ctx context.Context, steps []step, verify func() error) error {
	for _, st := range steps {
		run := w.runTogether
		if st.loose {
			run = w.runLoose
		}
		if err := run(ctx, st); err != nil {
			return err
		}
	}
	if err := verify(); err != nil {
		return fmt.Errorf("%s: %w", steps[len(steps)-1].file, err)
	}
	w.committing = true
	return w.Exec(ctx, "COMMIT")
}

// runTogether records first, so that nothing the script sets can keep it from that.
func (w *writer) runTogether(ctx context.Context, st step) error {
	if err := store(ctx, w.Session, st.version, st.after); err != nil {
		return err
	}
	if _, err := w.runStatements(ctx, st); err != nil || len(st.statements) == 0 {
		return err
	}
	if w.Dialect == migration.MySQL {
		// Its afterScript could commit, and a script of data alone needs none.
		return nil
	}
	return w.Exec(ctx, w.AfterScript)
}

// runLoose commits a half-done record before it starts, so that even a process
// that is killed leaves the truth behind. It ends in a new transaction.
func (w *writer) runLoose(ctx context.Context, st step) error {
	if err := store(ctx, w.Session, st.version, &st.during); err != nil {
		return err
	}
	left := w.left
	w.left = fmt.Sprintf("%q failed halfway and is recorded as %s: what ran before the failure was NOT undone.", st.during.Name, st.during.State)
	if err := w.Exec(ctx, "COMMIT"); err != nil {
		return err
	}
	done, failure := w.runStatements(ctx, st)
	outcome := st.after
	switch {
	case failure == nil:
	case done == 0 && w.Dialect == migration.MySQL && server.Answered(failure) && !st.statements[0].Compound():
		// One MySQL statement fails as a whole. A concurrent index build does not.
		outcome = st.before
	default:
		st.during.Failure = api.Clip(fmt.Sprintf("%d of %d statements ran. %v", done, len(st.statements), failure), maxFailureBytes)
		outcome = &st.during
		w.left = fmt.Sprintf("%d of %d statements ran. %s", done, len(st.statements), w.left)
	}
	if err := w.reopen(ctx, st.version, outcome); err != nil {
		return cmp.Or(failure, err)
	}
	if failure == nil {
		if st.after == nil {
			w.left = fmt.Sprintf("%q was rolled back, and is not applied now.", st.during.Name)
			return w.Exec(ctx, "COMMIT; BEGIN")
		}
		return nil
	}
	if w.Exec(ctx, "COMMIT") == nil && outcome == st.before {
		w.left = left
	}
	return failure
}

const maxFailureBytes = 2000

// reopen starts a transaction after a loose script, and stores the record in it.
func (w *writer) reopen(ctx context.Context, version int64, r *Record) error {
	for _, query := range []string{w.AfterScript, "BEGIN"} {
		if err := w.Exec(ctx, query); err != nil {
			return err
		}
	}
	return store(ctx, w.Session, version, r)
}

func (w *writer) runStatements(ctx context.Context, st step) (done int, err error) {
	for i, statement := range st.statements {
		if err := w.Run(ctx, statement.Text); err != nil {
			return i, &scriptError{file: st.file, line: statement.Line, cause: err}
		}
	}
	return len(st.statements), nil
}

// scriptError is the failure of one of the user's statements.
type scriptError struct {
	file  string
	line  int
	cause error
}

func (e *scriptError) Error() string {
	return fmt.Sprintf("%s:%d: %s", e.file, e.line, server.HidePasswords(strings.ToValidUTF8(e.cause.Error(), "?")))
}

func (e *scriptError) Unwrap() error { return e.cause }
