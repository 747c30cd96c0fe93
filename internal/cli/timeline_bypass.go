package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/database"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/service/timeline"
)

const (
	// Each branch costs a fetch, and someone is waiting for the answer.
	bypassBranches = 10
	bypassPatience = 20 * time.Second
)

// addBypasses asks the resources what went around their guards. One that cannot
// be asked costs a note, since the service's account is worth having alone.
func (t *timelineRun) addBypasses(ctx context.Context, events []timeline.Entry) {
	for _, entry := range t.agent.Project.Resources {
		if entry.Database != nil && t.selects(entry.Resource) {
			t.unchecked(entry.Name, t.addDatabaseBypasses(ctx, entry.Name))
		}
	}
	branches := t.branches(events)
	if len(branches) > bypassBranches {
		branches = branches[:bypassBranches]
		t.Notes = append(t.Notes, fmt.Sprintf("Only the %d branches with the newest events were checked for writes around the guard. Name another to check it.", bypassBranches))
	}
	if !t.agent.Project.Marked && len(events) > 0 {
		t.Notes = append(t.Notes, "Writes that went around the guards show only when this is run in the project's checkout.")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, bypassPatience)
	defer cancel()
	for _, branch := range branches {
		found, err := git.Bypasses(ctx, t.agent.Project, branch)
		for _, b := range found {
			entry := timeline.BypassBetween(branch.Name, b.String(), b.After, cmp.Or(b.Before, t.AsOf))
			if b.Harmless {
				entry.Type = api.EventWrite
			}
			t.addBypass(entry)
		}
		if t.unchecked(branch.Name, err); errors.Is(err, git.ErrNoRemote) || ctx.Err() != nil {
			return
		}
	}
}

func (t *timelineRun) addDatabaseBypasses(ctx context.Context, name string) error {
	db, err := database.Named(t.agent.Project, name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bypassPatience)
	defer cancel()
	db.Recall(t.agent.History)
	found, err := db.Bypasses(ctx)
	for _, b := range found {
		if b.At.IsZero() {
			t.addBypass(timeline.BypassBetween(name, b.String(), time.Time{}, t.AsOf))
		} else {
			t.addBypass(timeline.Bypass(name, b.String(), b.At))
		}
	}
	if err != nil {
		return err
	}
	// The service hears of these only at the next seal.
	refused, err := db.TriggerRefusals(ctx)
	if refused.Count > 0 {
		entry := timeline.Bypass(name, refused.String(), refused.Last)
		entry.Type, entry.Reason = api.EventFenced, api.ReasonUnknown
		t.addBypass(entry)
	}
	return err
}

// addBypass keeps one that can have been made between --since and --until.
func (t *timelineRun) addBypass(entry timeline.Entry) {
	earliest := entry.At
	if entry.Approximate {
		earliest = entry.From
	}
	if !entry.At.Before(t.since) && !t.after(earliest) {
		t.Entries = append(t.Entries, entry)
	}
}

func (t *timelineRun) unchecked(resource string, err error) {
	if err != nil {
		t.Notes = append(t.Notes, fmt.Sprintf("%s was not checked for writes around its guard: %s", resource, problem(err).Detail))
	}
}

func (t *timelineRun) selects(r api.Resource) bool {
	return t.resource.Key == "" || t.resource.Overlaps(r)
}

// branches returns the one that was named, and those of events, newest first.
func (t *timelineRun) branches(events []timeline.Entry) []api.Resource {
	var branches []api.Resource
	seen := map[string]bool{}
	add := func(r api.Resource) {
		if _, isBranch := project.Branch(r); isBranch && !seen[r.Key] && t.selects(r) {
			branches, seen[r.Key] = append(branches, r), true
		}
	}
	add(t.resource)
	for _, e := range slices.Backward(events) {
		for _, name := range e.Resources {
			if r, err := api.ParseResource(name); err == nil {
				add(r)
			}
		}
	}
	return branches
}
