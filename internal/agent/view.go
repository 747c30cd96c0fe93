package agent

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/kinds"
	"github.com/leasefence/leasefence/internal/holder"
)

// historyEvents is how far back a read of state looks for earlier holders.
const historyEvents = 100

// View is a read of state: what the service knows, and what the resources hold.
type View struct {
	// AsOf is the service's clock when the read began.
	AsOf      time.Time      `json:"as_of"`
	Holder    string         `json:"holder"`
	Resources []ResourceView `json:"resources"`
	// Changes are what others did since the holder's work began, and it had not been shown.
	Changes []ChangeView `json:"changes"`
	// Unmerged are the migrations of other branches and work trees, however old.
	Unmerged []UnmergedView `json:"unmerged,omitzero"`
	// Lost are the losses that this read has answered.
	Lost []api.Refusal `json:"lost"`
	// Unread are the lost resources whose state is still to be read.
	Unread []string `json:"unread"`
}

// ChangeView is one change, and the Texts of those of its files that are short and at hand.
type ChangeView struct {
	api.Change
	Texts map[string]string `json:"texts,omitzero"`
}

// ResourceView is the state of one resource.
type ResourceView struct {
	Resource string `json:"resource"`
	// Leases are the held and lapsed ones that overlap it.
	Leases    []api.Lease  `json:"leases"`
	Waiters   []api.Waiter `json:"waiters"`
	LastToken api.Token    `json:"last_token"`
	Revision  string       `json:"revision"`
	// History is the latest leases on it, oldest first, and what they wrote.
	History []api.Previous `json:"history"`
	Guards  []GuardView    `json:"guards"`
	// Unguarded is true if no kind of guard knows the resource, so nothing is fenced.
	Unguarded bool `json:"unguarded,omitzero"`

	events []api.Event
}

// GuardView is what one guard found.
type GuardView struct {
	Kind     string `json:"kind"`
	Resource string `json:"resource"`
	guard.Reading
	// Error says why the resource could not be read.
	Error string `json:"error,omitzero"`
}

// State reads the state of resources, and so lifts the refusals about them.
// A resource that is out of reach is reported as such; the service being so is an
// error.
func (a *Agent) State(ctx context.Context, names ...string) (View, error) {
	named, err := a.resolve(names)
	if err != nil {
		return View{}, err
	}
	e := a.command()
	e.showsUnmerged = true
	// A database's news is kept for its folders. One that is out of reach is shown as such.
	_ = e.tie(ctx, slices.DeleteFunc(slices.Clone(named), func(r api.Resource) bool { return !holder.IsTie(r) })...)
	read := e.host().Run(ctx, holder.ReadState{Resources: named})
	e.view.Lost = append(e.view.Lost, read.Answered...)
	for _, lost := range read.Unread {
		e.view.Unread = append(e.view.Unread, lost.Resource)
	}
	if read.Err == nil {
		e.view.Unmerged = e.noteListed(ctx, named)
	}
	return e.view, read.Err
}

func (e *command) read(ctx context.Context, step holder.Read) (event holder.Event) {
	view, read := View{Holder: e.Holder, Lost: []api.Refusal{}, Unread: []string{}}, map[string]bool{}
	event.Stamps, view.Changes = map[string]string{}, e.withTexts(ctx, step.News)
	if e.filesOnly = e.owesDatabases(step.Lease); e.showsUnmerged {
		// The remote answers while the guards read, which do not use the tree.
		e.finding.Go(func() { e.found = e.unmergedIn(ctx, slices.Concat(step.Named, step.Lease.Resources)) })
		defer e.finding.Wait()
	}
	for _, r := range tiesLast(step.Resources) {
		if holder.IsTie(r) && !slices.Contains(step.Named, r) && len(view.Resources) > 0 {
			// It was shown with its folder.
			event.Shows = append(event.Shows, r)
			continue
		}
		state, err := e.Service.State(ctx, r.Name)
		if err != nil {
			return holder.Event{Err: err}
		}
		page, err := e.Service.Events(ctx, api.EventsQuery{Resource: r.Name, Limit: historyEvents, Tail: true, Types: []api.EventType{
			api.EventGrant, api.EventWrite, api.EventRelease, api.EventExpire, api.EventResume, api.EventRevoke,
		}})
		if err != nil {
			return holder.Event{Err: err}
		}
		shown := ResourceView{
			Resource: r.Name, Leases: state.Leases, Waiters: state.Waiters, LastToken: state.LastToken, Revision: state.Revision,
			History: history(r, page.Events, state.Leases), events: page.Events,
		}
		event.Shows = append(event.Shows, e.readGuards(ctx, &shown, r, slices.Contains(step.Named, r), read)...)
		for _, g := range shown.Guards {
			stamped := step.Lease.ID != "" && g.Kind != fileKind && (g.Kind != databaseKind || !e.filesOnly)
			if guarded, err := api.ParseResource(g.Resource); err == nil && stamped {
				// What could not be read has a stamp that nothing will match.
				event.Stamps[g.Kind+" "+guarded.Key] = stampOf(g.Version) + g.Error[:min(len(g.Error), 1)]
			}
		}
		view.AsOf, view.Resources = cmp.Or(view.AsOf, state.AsOf), append(view.Resources, shown)
	}
	e.view, event.Err = view, ctx.Err()
	return event
}

// withTexts gives the newest changes the text of their files, as far as a model has room.
func (e *command) withTexts(ctx context.Context, changes []api.Change) []ChangeView {
	views, room, tries := make([]ChangeView, len(changes)), shownTextBytes, shownWrites
	for i, change := range slices.Backward(changes) {
		views[i] = ChangeView{Change: change}
		for _, f := range change.Work.Files[:min(len(change.Work.Files), tries)] {
			tries--
			if text, ok := e.tree.Text(ctx, change.Work, f, room); ok {
				if room -= len(text); views[i].Texts == nil {
					views[i].Texts = map[string]string{}
				}
				views[i].Texts[f.Path] = text
			}
		}
	}
	return views
}

// readGuards adds the targets of r that are not in read yet, and returns all the
// resources that it has then shown.
func (e *command) readGuards(ctx context.Context, into *ResourceView, r api.Resource, named bool, read map[string]bool) holder.Resources {
	shows := holder.Resources{r}
	into.Guards, into.Unguarded = []GuardView{}, true
	for _, k := range kinds.All() {
		targets, err := k.Find(ctx, e.Project, r, named)
		if err != nil {
			into.Guards = append(into.Guards, GuardView{Kind: k.Name, Resource: r.Name, Error: err.Error()})
		}
		into.Unguarded = into.Unguarded && err == nil && len(targets) == 0
		for _, t := range targets {
			if read[keyOf(t)] {
				continue
			}
			read[keyOf(t)], shows = true, append(shows, t.Resource)
			view := GuardView{Kind: t.Kind, Resource: t.Resource.Name}
			if view.Reading, err = e.readTarget(ctx, t); err != nil {
				view.Error = err.Error()
			}
			if last := len(into.Guards) - 1; t.Content && last >= 0 {
				into.Guards[last].Lines = append(into.Guards[last].Lines, view.Lines...)
			} else {
				into.Guards = append(into.Guards, view)
			}
		}
	}
	return shows
}

// glancePatience bounds the read of a database beside an edit, which does not need it.
const glancePatience = 2 * time.Second

func (e *command) readTarget(ctx context.Context, t guard.Target) (guard.Reading, error) {
	if e.filesOnly && t.Kind == databaseKind {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, glancePatience)
		defer cancel()
	}
	return e.Read(ctx, t)
}
