package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/state"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/kinds"
	"github.com/leasefence/leasefence/internal/holder"
)

func keyOf(t guard.Target) string { return state.Digest(t.Kind, t.Resource.Key, t.Place) }

// Targets returns every guard of the project. If one kind
// fails, it returns the others' targets beside the error.
func (a *Agent) Targets(ctx context.Context) (targets []guard.Target, failures error) {
	for _, k := range kinds.All() {
		found, err := k.All(ctx, a.Project)
		targets, failures = append(targets, found...), errors.Join(failures, err)
	}
	return targets, failures
}

// sealed is a target, and the resource of a lease that stands for it.
type sealed struct {
	guard.Target
	by api.Resource
}

// sealedBy returns each target of a lease on resources once. It
// leaves out the kinds that are resources of their own, unless databases are wanted.
func (a *Agent) sealedBy(ctx context.Context, resources holder.Resources, databases bool) (found []sealed, _ error) {
	for _, k := range slices.DeleteFunc(kinds.All(), func(k guard.Kind) bool { return k.Ties != nil && !databases }) {
		for _, r := range tiesLast(resources) {
			targets, err := k.Sealed(ctx, a.Project, r)
			if err != nil {
				return nil, err
			}
			for _, t := range targets {
				if !slices.ContainsFunc(found, func(s sealed) bool {
					return s.Kind == t.Kind && s.Place == t.Place && (s.Resource == t.Resource || holder.IsTie(r))
				}) {
					found = append(found, sealed{t, r})
				}
			}
		}
	}
	return found, nil
}

func (a *Agent) fence(l holder.Lease) guard.Fence {
	fence := guard.NewFence(a.Service.Namespace(), a.Holder, l.Token, l.ID)
	fence.Shared = l.Shared
	return fence
}

func (a *Agent) seal(ctx context.Context, step holder.Seal) (event holder.Event) {
	l := step.Lease
	reports, err := a.endStaleCommands(ctx, l)
	defer func() {
		for i, r := range reports {
			if *r.Token != 0 {
				reports[i].Work = api.Work{Action: api.ActionSeal, Rival: a.Holder}
			}
		}
		event.Reports, event.Owed = reports, !step.Databases && slices.ContainsFunc(l.Resources, a.leadsToDatabase)
	}()
	if err != nil {
		return holder.Event{Err: err}
	}
	targets, err := a.sealedBy(ctx, l.Resources, step.Databases)
	for _, t := range targets {
		a.recall(t.Target)
		fence := a.fence(l)
		fence.Token, fence.Beside = sealToken(l, t), step.Beside
		refusals, err := sealAndTell(ctx, t.Guard, fence)
		for _, r := range refusals {
			reports = append(reports, api.ReportRequest{
				LeaseID: l.ID, Resource: t.Resource.Name, Type: api.EventFenced, Reason: r.Reason, Token: &r.Token, Detail: api.Clip(r.Detail, api.MaxTextBytes),
			})
		}
		refusal, fenced := holder.RefusalOf(err)
		switch {
		case err == nil:
			continue
		case !fenced:
			return holder.Event{Err: fmt.Errorf("%q could not be sealed: %w", t.Resource, err)}
		}
		if state, err := a.Service.State(ctx, t.Resource.Name); err == nil && refusal.CurrentToken > state.HighestToken {
			return holder.Event{Err: fmt.Errorf("%q is fenced at token %d and the service has issued none above %d. "+
				"Its store was replaced or lost data: run `leasefence floor --from-resources`, then acquire again",
				t.Resource, refusal.CurrentToken, state.HighestToken)}
		}
		if !l.SealedAnyway(t.Resource, refusal) {
			return holder.Event{Err: err, Resource: t.Resource}
		}
	}
	return holder.Event{Err: err}
}

func sealAndTell(ctx context.Context, g guard.Guard, fence guard.Fence) ([]guard.Refusal, error) {
	if teller, ok := g.(guard.Teller); ok {
		return teller.SealAndTell(ctx, fence)
	}
	return nil, g.Seal(ctx, fence)
}

// LastRead returns what the holder last read or wrote at a target.
func (a *Agent) LastRead(t guard.Target) (holder.LastRead, error) { return a.folder.LastRead(keyOf(t)) }

// Remember notes that the holder has met a target at a version.
func (a *Agent) Remember(t guard.Target, version guard.Version, how holder.Evidence) error {
	return a.folder.UpdateLastRead(keyOf(t), func(s *holder.State, before holder.LastRead) holder.LastRead {
		return s.Saw(t.Resource, before, version, how, time.Now())
	})
}

// Read reads one target and remembers it. It answers no loss, which State does.
func (a *Agent) Read(ctx context.Context, t guard.Target) (guard.Reading, error) {
	last, err := a.LastRead(t)
	if err != nil {
		return guard.Reading{}, err
	}
	a.recall(t)
	reading, err := t.Guard.Read(ctx, last.Version)
	if err != nil || maps.Equal(reading.Version, last.Version) && (t.Content || len(last.Pending)+len(last.Guessed) == 0) {
		return reading, err
	}
	return reading, a.folder.UpdateLastRead(keyOf(t), func(s *holder.State, now holder.LastRead) holder.LastRead {
		switch {
		case !now.Equal(last):
			// The holder wrote meanwhile, so this reading is the older of the two.
			return now
		case t.Content:
			return s.Saw(t.Resource, now, reading.Version, holder.Printed, time.Now())
		}
		return holder.LastRead{Version: reading.Version}
	})
}
