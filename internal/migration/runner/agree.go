package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/migration"
)

// Match says how a checkout compares with an applied version.
type Match string

// The matches. A record with no checksum is the same as any file of its version.
const (
	MatchSame    Match = "same"
	MatchMissing Match = "missing"
	MatchDiffers Match = "differs"
)

// MatchOf compares a record with a checkout's files.
func MatchOf(r Record, files []migration.Migration) Match {
	switch m, ok := fileOf(files, r.Version); {
	case !ok:
		return MatchMissing
	case r.Checksum != "" && r.Checksum != m.Checksum():
		return MatchDiffers
	}
	return MatchSame
}

// agreeingCheckout reads the checkout, and refuses it unless it has every
// record of h as it was applied. A fresh token passes every other check, so
// this is what stops a stale migration that was merely renumbered.
func (run Runner) agreeingCheckout(fence guard.Fence, h History, allowMissing bool) ([]migration.Migration, error) {
	files, err := run.Checkout()
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "%s", server.HidePasswords(err.Error()))
	}
	var facts []string
	var last Record
	others, advice := false, allowMissingAdvice
	for _, r := range h {
		if r.Halfway() {
			return nil, api.Errorf(api.CodeInvalid, "%s is %s. %s %s", r, r.State, r.StoppedAt(), RepairAdvice(r.Version))
		}
		switch MatchOf(r, files) {
		case MatchSame:
			continue
		case MatchMissing:
			if allowMissing {
				continue
			}
			facts = append(facts, fmt.Sprintf("%s is applied but is not in this checkout.", r))
		case MatchDiffers:
			advice = ""
			facts = append(facts, fmt.Sprintf("%s was applied with other SQL than this checkout has (another checksum).", r))
		}
		last, others = r, others || !r.belongsTo(fence)
	}
	if len(facts) > catalog.MaxListed {
		facts = append(facts[:catalog.MaxListed], fmt.Sprintf("So it is with %d more.", len(facts)-catalog.MaxListed))
	}
	if facts != nil && advice != "" {
		facts = append(facts, advice)
	}
	switch {
	case facts == nil:
		return files, nil
	case others:
		return nil, run.changed(fence, facts...)
	case last.down.Text == "":
		return nil, api.Errorf(api.CodeInvalid, "this checkout disagrees with the database. %s Restore the file and write a new migration, "+
			"or, since version %d has no down script, undo it by hand and run `leasefence migrate forget %[2]d`.", strings.Join(facts, " "), last.Version)
	}
	return nil, api.Errorf(api.CodeInvalid, "this checkout disagrees with the database. %s Restore the file, or use `leasefence migrate reapply %d` "+
		"for one that you edited and `leasefence migrate rollback %[2]d` for one that you removed.", strings.Join(facts, " "), last.Version)
}

const allowMissingAdvice = "If that is another branch's work, merge that branch; or read it and, only if yours does not repeat it or depend on it, add --allow-missing."

// checkTools refuses to apply over what another tool left failed, or applied from another branch.
func (run Runner) checkTools(fence guard.Fence, found Survey, options ApplyOptions) error {
	for _, v := range found.Tools {
		switch {
		case v.Dirty:
			return api.Errorf(api.CodeInvalid, "%s, marked as failed or dirty, so nothing is applied over it. %s", v, FailedToolAdvice)
		case !v.Missing || options.AllowMissing:
		case v.Token != 0 && v.Holder != fence.Holder:
			return run.changed(fence, fmt.Sprintf("%s, which is not in this checkout.", v), allowMissingAdvice)
		case v.Token != 0:
			return api.Errorf(api.CodeInvalid, "%s, which is not in this checkout. %s %s", v, allowMissingAdvice, run.runAdvice())
		}
	}
	if options.Baseline != nil || len(found.History) > 0 {
		return nil
	}
	// These tools would not see what was applied here, and would apply it again.
	for _, journal := range []string{"meta/_journal.json", "atlas.sum"} {
		if _, err := os.Stat(filepath.Join(run.Dir, journal)); err == nil {
			return api.Errorf(api.CodeInvalid, "nothing was applied, because %s has %s, and its own tool keeps the record of what ran. %s",
				run.Dir, journal, run.runAdvice())
		}
	}
	return nil
}

// FailedToolAdvice is the way on from a version that another tool marked as failed.
const FailedToolAdvice = "Inspect the schema, finish or undo that migration, and clear the mark with its own tool."

func (run Runner) changed(fence guard.Fence, facts ...string) error {
	return api.Fenced(api.Refusal{Reason: api.ReasonChanged, Resource: run.Resource.Name, Token: fence.Token}, facts...)
}

// belongsTo is false for an adopted version, which nobody here applied.
func (r Record) belongsTo(fence guard.Fence) bool {
	return r.Token != 0 && r.Holder == fence.Holder && r.State != StateAdopted
}

// StoppedAt says where a half-done script stopped.
func (r Record) StoppedAt() string {
	if r.Failure == "" {
		return "Its script is still running, or was cut off at an unknown statement."
	}
	return fmt.Sprintf("It stopped with %.400q.", r.Failure)
}

// RepairAdvice is the way on from a half-done version.
func RepairAdvice(version int64) string {
	return fmt.Sprintf("Inspect the schema, then run `leasefence migrate rollback %d`, or undo it by hand and run `leasefence migrate forget %[1]d`.", version)
}
