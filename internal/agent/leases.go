package agent

import (
	"context"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
)

// AcquireRequest asks for a lease on all of Resources or, with Any, on one.
type AcquireRequest struct {
	Resources   []string
	Any, Shared bool
	// Files leaves out the databases of folders of migrations.
	Files bool
	// TTL is the service's default if zero.
	TTL, Wait time.Duration
	Purpose   string
	// ByHook is true if a hook asks, on the model's behalf.
	ByHook bool
	// Command is the one that a run starts.
	Command []string
}

// Acquired is a sealed lease, and the state as it was read after the seal.
type Acquired struct {
	api.Lease
	// Secret proves the lease to a write path.
	Secret string `json:"secret"`
	// Reused is true if the holder had the lease already, and Widened if it takes
	// the place of some that it had.
	Reused  bool `json:"reused"`
	Widened bool `json:"widened,omitzero"`
	// Previous is who had each resource last.
	Previous []api.Previous `json:"previous"`
	View     View           `json:"view"`
}

// resolve parses the names that a user gave.
func (a *Agent) resolve(names []string) (holder.Resources, error) {
	resources, err := a.Project.Names(names)
	return holder.Resources(nil).With(resources...), err
}

func (a *Agent) goalOf(req AcquireRequest) (holder.Acquire, error) {
	for _, name := range req.Resources {
		if err := a.Project.CheckMeant(name); err != nil {
			return holder.Acquire{}, err
		}
	}
	resources, err := a.resolve(req.Resources)
	by := holder.ByHolder
	if req.ByHook || req.Files {
		by = holder.ByHook
	}
	return holder.Acquire{
		Resources: resources, Any: req.Any, Shared: req.Shared, Files: req.Files,
		TTL: req.TTL, Wait: req.Wait, Purpose: req.Purpose, By: by,
	}, err
}

// Acquire takes a lease, seals it and reads the state.
func (a *Agent) Acquire(ctx context.Context, req AcquireRequest) (Acquired, error) {
	goal, err := a.goalOf(req)
	if err != nil {
		return Acquired{}, err
	}
	got, err := a.acquire(ctx, goal)
	return got, withWait(err, req.line("acquire"))
}

// Adopt does the same with a grant that a harness got over REST.
func (a *Agent) Adopt(ctx context.Context, grant api.Grant) (Acquired, error) {
	switch {
	case grant.LeaseID == "":
		return Acquired{}, api.Invalidf("lease_id", "the grant has none; pass the whole reply of POST /v1/acquire")
	case grant.Namespace != "" && grant.Namespace != a.Service.Namespace():
		return Acquired{}, api.Invalidf("namespace", "the grant is in %q, and this command works in %q", grant.Namespace, a.Service.Namespace())
	}
	return a.acquire(ctx, holder.Adopt{Grant: grant})
}

func (a *Agent) acquire(ctx context.Context, goal holder.Goal) (Acquired, error) {
	e := a.command()
	e.showsUnmerged = true
	got, err := e.acquire(ctx, goal)
	if resources, _ := holder.Parse(got.Resources...); err == nil {
		got.View.Unmerged = e.noteListed(ctx, resources)
	}
	return got, err
}

func (e *command) acquire(ctx context.Context, goal holder.Goal) (Acquired, error) {
	if asked, ok := goal.(holder.Acquire); ok && !asked.Any && !asked.Files {
		if err := e.tie(ctx, asked.Resources...); err != nil {
			return Acquired{}, err
		}
	}
	got := e.host().Run(ctx, goal)
	return Acquired{
		Lease: got.Grant.Lease, Secret: api.LeaseSecret(got.Lease.ID), Reused: got.Reused, Widened: got.Widened,
		Previous: append([]api.Previous{}, got.Grant.Previous...), View: e.view,
	}, got.Err
}

// Renew extends the holder's leases that overlap names, or all of them, and sets
// their TTL unless it is zero.
func (a *Agent) Renew(ctx context.Context, names []string, ttl time.Duration) ([]api.Lease, error) {
	resources, err := a.resolve(names)
	if err != nil {
		return nil, err
	}
	return leasesOf(a.pursue(ctx, holder.Renew{Resources: resources, TTL: ttl}))
}

func leasesOf(result holder.Result) ([]api.Lease, error) {
	return append([]api.Lease{}, result.Leases...), result.Err
}

// Release ends the holder's leases that overlap names, or all of them. Note is
// shown to the next holder. A lease that this very process runs under is returned
// as held, and ends with its job.
func (a *Agent) Release(ctx context.Context, names []string, note string) ([]api.Lease, error) {
	resources, err := a.resolve(names)
	if err != nil {
		return nil, err
	}
	return leasesOf(a.upkeep(ctx, holder.Release{Resources: resources, Note: note, Job: a.Project.Getenv(jobVariable)}))
}

// ReleaseIdle ends every lease that no running command uses, for a turn's end.
func (a *Agent) ReleaseIdle(ctx context.Context, except ...api.Resource) ([]api.Lease, error) {
	return leasesOf(a.upkeep(ctx, holder.ReleaseIdle{Except: except}))
}

// Heartbeat renews every lease that is not parked. It is FENCED only if it finds
// one newly lost, and makes no request if nothing is held.
func (a *Agent) Heartbeat(ctx context.Context) error { return a.upkeep(ctx, holder.Heartbeat{}).Err }

// Park releases and remembers every lease that no running command uses.
func (a *Agent) Park(ctx context.Context, except ...api.Resource) error {
	return a.upkeep(ctx, holder.Park{Except: except}).Err
}

// Unpark takes the parked leases again, and is FENCED if anyone came between.
func (a *Agent) Unpark(ctx context.Context) error { return a.upkeep(ctx, holder.Unpark{}).Err }

// Status is what a holder has, as the service sees it now.
type Status struct {
	Holder    string    `json:"holder"`
	Namespace string    `json:"namespace"`
	AsOf      time.Time `json:"as_of"`
	// Leases are held or lapsed.
	Leases []api.Lease `json:"leases"`
	// Parked are released for now, and are taken again if nobody else has had them.
	Parked []string `json:"parked"`
	// Lost and Changed refuse the holder's writes until their state is read.
	Lost    []api.Refusal `json:"lost"`
	Changed []string      `json:"changed"`
}

// Status asks what became of the holder's leases that overlap names, or of all,
// and renews none. It makes no request if nothing is held.
func (a *Agent) Status(ctx context.Context, names ...string) (Status, error) {
	resources, err := a.resolve(names)
	if err != nil {
		return Status{}, err
	}
	found := a.upkeep(ctx, holder.Status{Resources: resources})
	status := Status{
		Holder: a.Holder, Namespace: a.Service.Namespace(), AsOf: time.Now().UTC(), Leases: append([]api.Lease{}, found.Leases...),
		Parked: found.Parked.Names(), Lost: append([]api.Refusal{}, found.Unread...), Changed: found.Stale.Names(),
	}
	for _, l := range status.Leases {
		status.AsOf = l.AsOf
	}
	return status, found.Err
}
