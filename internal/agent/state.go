package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/kinds"
)

// historyEvents is how far back a read of state looks for earlier holders.
const historyEvents = 100

// View is a read of state: what the service knows, and what the resources hold.
type View struct {
	// AsOf is the service's clock when the read began.
	AsOf      time.Time      `json:"as_of"`
	Holder    string         `json:"holder"`
	Resources []ResourceView `json:"resources"`
	// Lost are the losses that this read has answered.
	Lost []api.Refusal `json:"lost"`
	// Unread are the lost resources whose state is still to be read.
	Unread []string `json:"unread"`
}

// ResourceView is the state of one resource.
type ResourceView struct {
	Resource string `json:"resource"`
	// Leases are the held and lapsed ones that overlap it.
	Leases    []api.Lease  `json:"leases"`
	Waiters   []api.Waiter `json:"waiters"`
	LastToken api.Token    `json:"last_token"`
	// History is the latest leases on it, oldest first, and what they wrote.
	History []api.Previous `json:"history"`
	Guards  []GuardView    `json:"guards"`
}

// GuardView is what one guard found.
type GuardView struct {
	Kind     string `json:"kind"`
	Resource string `json:"resource"`
	guard.Reading
	// Error says why the resource could not be read.
	Error string `json:"error,omitzero"`
}

// State reads the state of resources, and so lifts the fenced-then-read rule for
// them. For a lost lease it takes in all that the lease covered. A resource that
// is out of reach is reported as such; the service being so is an error.
func (a *Agent) State(ctx context.Context, names ...string) (View, error) {
	named, err := a.resolve(names)
	if err != nil {
		return View{}, err
	}
	if len(named) == 0 {
		return View{}, api.Invalidf("resource", "name at least one")
	}
	if _, err := a.review(ctx); err != nil && !errors.Is(err, api.ErrFenced) {
		return View{}, err
	}
	if err := a.reviewParked(ctx, named); err != nil {
		return View{}, err
	}
	// Only what was known before the read began is answered by it.
	before, err := a.load()
	if err != nil {
		return View{}, err
	}
	resources, answered := named, []api.Refusal{}
	for _, l := range before.Lost {
		if l.Resources.Overlaps(named...) {
			resources, answered = resources.with(l.Resources...), append(answered, l.Refusal)
		}
	}
	view, err := a.view(ctx, resources, named)
	if err != nil {
		return View{}, err
	}
	view.Lost = answered
	return view, a.update(func(rec *record) {
		rec.Lost = slices.DeleteFunc(rec.Lost, func(l loss) bool { return slices.Contains(answered, l.Refusal) })
		rec.readAgain(func(r api.Resource) bool { return slices.Contains(before.Changed, r) && view.shows(r) })
		rec.look(view)
		for _, l := range rec.Lost {
			view.Unread = append(view.Unread, l.Resources.Names()...)
		}
	})
}

// reviewParked finds the parked leases on resources that someone came after.
func (a *Agent) reviewParked(ctx context.Context, resources Resources) error {
	return a.eachLease(ctx, 0, func(rec *record, l Lease) bool {
		return l.Parked && l.Resources.Overlaps(resources...) &&
			!slices.ContainsFunc(rec.Asks, func(k ask) bool { return k.Resources.Overlaps(l.Resources...) })
	}, func(l Lease) error {
		for _, r := range l.Resources {
			state, err := a.Service.State(ctx, r.Name)
			if err != nil {
				return err
			}
			if state.LastToken > l.Token {
				return a.update(func(rec *record) {
					rec.lose(l, api.Refusal{Reason: api.ReasonSuperseded, Resource: r.Name, CurrentToken: state.LastToken})
				})
			}
		}
		return nil
	})
}

// shows reports whether the view has looked at r.
func (v View) shows(r api.Resource) bool {
	for _, resource := range v.Resources {
		names := []string{resource.Resource}
		for _, g := range resource.Guards {
			names = append(names, g.Resource)
		}
		shown, _ := parseResources(names)
		if slices.ContainsFunc(shown, func(s api.Resource) bool { return s.Covers(r) }) {
			return true
		}
	}
	return false
}

// view reads resources. Of those in whole, a short file is shown in full.
func (a *Agent) view(ctx context.Context, resources, whole Resources) (View, error) {
	view := View{Holder: a.Holder, Lost: []api.Refusal{}, Unread: []string{}}
	read := map[string]bool{}
	for _, r := range resources {
		state, err := a.Service.State(ctx, r.Name)
		if err != nil {
			return View{}, err
		}
		page, err := a.Service.Events(ctx, api.EventsQuery{Resource: r.Name, Limit: historyEvents, Tail: true, Types: []api.EventType{
			api.EventGrant, api.EventWrite, api.EventRelease, api.EventExpire, api.EventResume, api.EventRevoke,
		}})
		if err != nil {
			return View{}, err
		}
		view.AsOf = cmp.Or(view.AsOf, state.AsOf)
		guards := a.readGuards(ctx, r, slices.Contains(whole, r), read)
		view.Resources = append(view.Resources, ResourceView{
			Resource: r.Name, Leases: state.Leases, Waiters: state.Waiters, LastToken: state.LastToken,
			History: history(r, page.Events, state.Leases), Guards: guards,
		})
	}
	return view, ctx.Err()
}

// readGuards reads the sites of r that are not in read yet.
func (a *Agent) readGuards(ctx context.Context, r api.Resource, named bool, read map[string]bool) []GuardView {
	views := []GuardView{}
	for _, k := range kinds.All() {
		var sites []guard.Target
		var err error
		if k.Shown != nil {
			sites, err = k.Shown(ctx, a.Project, r, named)
		} else {
			sites, err = k.Sealed(ctx, a.Project, r)
		}
		if err != nil {
			views = append(views, GuardView{Kind: k.Name, Resource: r.Name, Error: err.Error()})
		}
		for _, s := range sites {
			if read[keyOf(s)] {
				continue
			}
			read[keyOf(s)] = true
			view := GuardView{Kind: s.Kind, Resource: s.Resource.Name}
			if view.Reading, err = a.Read(ctx, s); err != nil {
				view.Error = err.Error()
			}
			if n := len(views) - 1; n >= 0 && s.Place != sites[0].Place && s.Kind == "file" {
				views[n].Lines = append(views[n].Lines, view.Lines...)
				continue
			}
			views = append(views, view)
		}
		CloseSites(sites)
	}
	return views
}
