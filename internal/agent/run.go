package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/disk"
)

// run is a command at work under the holder's leases. It holds a lock file for
// as long as it lives, so that a killed one is known to be gone.
type run struct {
	ID        string    `json:"id"`
	Resources Resources `json:"resources"`
}

func (a *Agent) runLock(r run) disk.Lock { return a.lock("run-" + r.ID) }

func (a *Agent) alive(r run) bool {
	lock := a.runLock(r)
	if _, err := os.Stat(lock.Path); err != nil {
		return false
	}
	lock.Shared = true
	unlock, err := lock.Take(context.Background(), 0)
	if err == nil {
		unlock()
	}
	return err != nil
}

func (a *Agent) inUse(rec *record, l Lease) bool {
	return slices.ContainsFunc(rec.Runs, func(r run) bool { return r.Resources.Overlaps(l.Resources...) && a.alive(r) })
}

// Run is a command's hold on its leases, from before it starts until Finish.
type Run struct {
	// Env is the variables to add to the command's, as NAME=value.
	Env []string
	// Warnings are for the user: first those of the start, and after Finish those of the end.
	Warnings []string
	closers  []func() []string

	agent  *Agent
	run    run
	unlock func()
	// confirmed is when the last heartbeat that was answered was sent, and ttl how
	// long the leases last from then.
	confirmed time.Time
	ttl       time.Duration
}

// StartRun takes and seals a lease for a command. With no resources, it uses the
// leases that the holder has.
func (a *Agent) StartRun(ctx context.Context, req AcquireRequest) (*Run, error) {
	resources, err := a.requested(req)
	if err != nil {
		return nil, err
	}
	r := &Run{agent: a, unlock: func() {}, Env: []string{
		"LEASEFENCE_HOLDER=" + a.Holder, "LEASEFENCE_NAMESPACE=" + a.Service.Namespace(),
	}}
	if len(resources) == 0 {
		err = r.joinAll(ctx)
	} else {
		req.By = ByRun
		err = a.acquire(ctx, resources, req, func(t taken) error {
			if err := r.join(ctx, resources, t.lease); err != nil || t.reused {
				return err
			}
			// A push inside the command expects what was there at the grant.
			return a.eachSite(ctx, resources, func(s guard.Target) error {
				if !s.Pinned {
					return nil
				}
				_, err := a.Read(ctx, s)
				return err
			})
		})
	}
	if err == nil && len(r.run.Resources) > 0 {
		// Sealing may have outlasted the lease.
		err = r.beat(ctx)
	}
	if err != nil {
		_ = r.Finish(ctx)
		return nil, err
	}
	return r, nil
}

func (r *Run) joinAll(ctx context.Context) error {
	a := r.agent
	if err := a.admit(ctx, nil); err != nil {
		return err
	}
	if _, err := a.Renew(ctx, nil, 0); err != nil {
		return err
	}
	leases, err := a.Held()
	if err != nil {
		return err
	}
	var resources Resources
	for _, l := range leases {
		if err := a.seal(ctx, l); err != nil {
			return err
		}
		resources = resources.with(l.Resources...)
	}
	return r.join(ctx, resources, leases...)
}

// join notes the run in the record, and gathers the leases' variables.
func (r *Run) join(ctx context.Context, resources Resources, leases ...Lease) error {
	a := r.agent
	if len(leases) == 0 {
		return nil
	}
	joined := run{ID: rand.Text(), Resources: resources}
	unlock, err := a.runLock(joined).Take(ctx, 0)
	if err != nil {
		return err
	}
	r.run, r.unlock = joined, unlock
	if err := a.update(func(rec *record) { rec.Runs = append(a.liveRuns(rec), joined) }); err != nil {
		return err
	}
	// A later value wins, so with several leases the token is the newest one's.
	added := map[string]string{}
	for _, l := range leases {
		fence := a.fence(l)
		r.Env = append(r.Env, "LEASEFENCE_TOKEN="+l.Token.String(), "LEASEFENCE_SECRET="+fence.Secret,
			"LEASEFENCE_RESOURCES="+strings.Join(l.Resources.Names(), "\n"))
		if err := a.eachSite(ctx, l.Resources, func(s guard.Target) error {
			if s.Attach == nil || !l.Resources.Covers(s.Resource) {
				return nil
			}
			attached, err := s.Attach(ctx, guard.Job{Fence: fence, Refused: func(err error) { a.report(ctx, l, s.Resource, "", err); _ = a.learn(l, err) },
				Getenv: func(name string) string { return cmp.Or(added[name], a.Project.Getenv(name)) }})
			for _, pair := range attached.Env {
				name, value, _ := strings.Cut(pair, "=")
				added[name] = value
			}
			r.Env, r.Warnings = append(r.Env, attached.Env...), append(r.Warnings, attached.Warnings...)
			if attached.Close != nil {
				r.closers = append(r.closers, attached.Close)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// liveRuns returns the runs that still live, and removes the others' lock files.
func (a *Agent) liveRuns(rec *record) []run {
	return slices.DeleteFunc(rec.Runs, func(r run) bool {
		if a.alive(r) {
			return false
		}
		_ = os.Remove(a.runLock(r).Path)
		return true
	})
}

// Finish releases what the run took, unless another run still uses it. It is
// FENCED if a lease turns out to have been lost.
func (r *Run) Finish(ctx context.Context) error {
	a := r.agent
	r.Warnings = nil
	for _, closeOne := range r.closers {
		r.Warnings = append(r.Warnings, closeOne()...)
	}
	r.closers = nil
	r.unlock()
	if len(r.run.Resources) == 0 {
		return nil
	}
	ctx, cancel := parting(ctx)
	defer cancel()
	if err := a.update(func(rec *record) { rec.Runs = a.liveRuns(rec) }); err != nil {
		return err
	}
	_, unreleased := a.releaseEach(ctx, partingTime, "", func(rec *record, l Lease) bool {
		return l.By == ByRun && l.Resources.Overlaps(r.run.Resources...) && !a.inUse(rec, l)
	})
	if unreleased != nil && !errors.Is(unreleased, api.ErrFenced) {
		return gravest([]error{fmt.Errorf("the lease could not be released, and will lapse: %w", unreleased), r.lost()})
	}
	return gravest([]error{unreleased, r.beat(ctx)})
}
