package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/migration"
)

// Action is what was done to a version.
type Action string

// The actions. A failed one is listed only if it left something behind.
const (
	ActionApplied    Action = "applied"
	ActionAdopted    Action = "adopted"
	ActionReapplied  Action = "reapplied"
	ActionRolledBack Action = "rolled_back"
	ActionForgot     Action = "forgot"
	ActionHalfDone   Action = "failed_halfway"
)

// Change is one version that a write changed.
type Change struct {
	Action  Action `json:"action"`
	Version int64  `json:"version"`
	Name    string `json:"name"`
	// TakenFrom is the holder whose version this was, if another's.
	TakenFrom string `json:"taken_from,omitzero"`
}

func (c Change) String() string {
	text := strings.ReplaceAll(string(c.Action), "_", " ") + " " + api.Printable(c.Name)
	if c.TakenFrom != "" {
		text += fmt.Sprintf(" (taken over from %.100q)", c.TakenFrom)
	}
	return text
}

// Result is what a write did. It holds even beside an error.
type Result struct {
	Changes []Change
	// Version is what the holder had read, with its own changes and no others.
	Version guard.Version
}

func newResult(last guard.Version) Result {
	result := Result{Version: guard.Version{}}
	maps.Copy(result.Version, last)
	return result
}

// ApplyOptions are the choices that Apply never makes by itself.
type ApplyOptions struct {
	// Baseline, if set, records the pending versions up to it without running them.
	Baseline *int64
	// OutOfOrder allows a pending version that is lower than an applied one.
	OutOfOrder bool
	// AllowMissing allows applied versions that the checkout lacks, such as another branch's.
	AllowMissing bool
}

// Apply runs the checkout's pending migrations, each by itself, once all of
// them have been checked. Last is what the holder read last.
func (run Runner) Apply(ctx context.Context, fence guard.Fence, last guard.Version, options ApplyOptions) (Result, error) {
	result := newResult(last)
	found, err := run.survey(ctx, fence)
	if err != nil {
		return result, err
	}
	files, err := run.agreeingCheckout(fence, found.History, options.AllowMissing)
	if err != nil {
		return result, err
	}
	if len(files) == 0 {
		return result, api.Errorf(api.CodeInvalid, "there are no migration files in %s. %s", run.Dir, run.runAdvice())
	}
	if err := run.checkTools(fence, found, options); err != nil {
		return result, err
	}
	batches, err := run.plan(fence, found, files, options)
	if err != nil {
		return result, err
	}
	h, r := found.History, series{Runner: run, fence: fence}
	defer r.close()
	for _, steps := range batches {
		if err := r.write(ctx, h, steps...); err != nil {
			return run.noteRemains(ctx, fence, result, steps[0], err)
		}
		for _, st := range steps {
			h = append(h, *st.after)
			result.note(Change{Action: Action(st.after.State), Version: st.version, Name: st.after.Name}, st.after)
		}
	}
	return result, nil
}

func (r *Result) note(change Change, now *Record) {
	r.Changes = append(r.Changes, change)
	if key := (Record{Version: change.Version}).Key(); now == nil {
		delete(r.Version, key)
	} else {
		r.Version[key] = now.Stamp()
	}
}

// plan returns the transactions to run: the baseline's records in one, and
// then one for each migration.
func (run Runner) plan(fence guard.Fence, found Survey, files []migration.Migration, options ApplyOptions) ([][]step, error) {
	if err := run.checkBaseline(found, files, options.Baseline); err != nil {
		return nil, err
	}
	var adopted []step
	var batches [][]step
	order, applied := found.History.nextOrder(), found.History.versions()
	// Another branch's versions set no order for this one's.
	highest := Record{Version: -1}
	for _, r := range found.History {
		if _, ours := fileOf(files, r.Version); ours && r.Version > highest.Version {
			highest = r
		}
	}
	for _, m := range files {
		if applied[m.Version] {
			continue
		}
		r := newRecord(m, StateApplied, fence, order)
		order++
		if options.Baseline != nil && m.Version <= *options.Baseline {
			r.State = StateAdopted
			adopted = append(adopted, step{version: m.Version, after: &r, during: r})
			continue
		}
		if highest.Version > m.Version && !options.OutOfOrder {
			return nil, api.Errorf(api.CodeInvalid, "%s is pending, but the later %s is applied. If it is still right on top of that, apply with --out-of-order",
				m.Up.File, highest)
		}
		st, err := run.upStep(m, &r)
		if err != nil {
			return nil, err
		}
		batches = append(batches, []step{st})
	}
	if adopted != nil {
		batches = slices.Insert(batches, 0, adopted)
	}
	return batches, nil
}

// upStep checks the down script too: once stored, it cannot be corrected.
func (run Runner) upStep(m migration.Migration, r *Record) (step, error) {
	if _, err := run.newStep(m.Down, r, nil); err != nil {
		return step{}, err
	}
	return run.newStep(m.Up, nil, r)
}

// checkBaseline also keeps Apply from running again what another tool has run.
func (run Runner) checkBaseline(found Survey, files []migration.Migration, baseline *int64) error {
	if baseline != nil {
		if _, ok := fileOf(files, *baseline); !ok && *baseline != 0 {
			return api.Invalidf("baseline", "this checkout has no version %d", *baseline)
		}
		return nil
	}
	recorded, byTool := found.History.versions(), catalog.Applied(found.Tools)
	for _, m := range slices.Backward(files) {
		if recorded[m.Version] {
			break
		}
		if other, ok := byTool(m.Version); ok {
			return api.Errorf(api.CodeInvalid, "%s says that another tool has applied %s. To adopt it without running it, apply with --baseline %d; "+
				"to run it all the same, with --baseline 0. %s", other.Table, m.Up.File, m.Version, run.runAdvice())
		}
	}
	return nil
}

// fileOf needs files in the order of their versions.
func fileOf(files []migration.Migration, version int64) (migration.Migration, bool) {
	if i, ok := slices.BinarySearchFunc(files, version, func(m migration.Migration, v int64) int { return cmp.Compare(m.Version, v) }); ok {
		return files[i], true
	}
	return migration.Migration{}, false
}
