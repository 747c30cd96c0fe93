// Package drive runs the holder's rule book against a service: load, ask, do,
// save. The command line and client.Loop differ only in the Host that they give
// it. It decides nothing, and imports only api and holder.
package drive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
)

// partingTime is how long a release or a report may go on after its caller has
// given up.
const partingTime = 5 * time.Second

// Service is the lease service, as api/client presents it.
type Service interface {
	Acquire(context.Context, api.AcquireRequest) (api.Grant, error)
	Renew(context.Context, api.RenewRequest) (api.Renewal, error)
	Release(context.Context, api.ReleaseRequest) (api.Lease, error)
	Claim(context.Context, api.ClaimRequest) (api.Renewal, error)
	Report(context.Context, api.ReportRequest) (api.Event, error)
	Leases(context.Context, api.LeasesQuery) (api.LeaseList, error)
	Changes(context.Context, api.StateQuery) (api.State, error)
	Events(context.Context, api.EventsQuery) (api.EventPage, error)
}

// Host is where a holder lives.
type Host struct {
	holder.Env
	Service Service
	// Update loads the state, calls change and saves it, with no other Update between.
	// Change returns true before a write and at a command's end, when a state that
	// [holder.State.Outgrows] the one on disk must be synced.
	Update func(change func(*holder.State) (sync bool)) error
	Lock   func(context.Context, holder.Lock) (unlock func(), err error)
	// Guard takes the steps that go to resources: all but a Lock, a Pause and a request.
	Guard func(context.Context, holder.Step) holder.Event
}

// Run pursues a goal to its end.
func (h Host) Run(ctx context.Context, goal holder.Goal) holder.Result {
	h.Nonce = rand.Text()
	c := holder.Begin(h.Env, goal)
	defer c.Close()
	// A job that starts Later does nothing before its Launch.
	start, _ := goal.(holder.StartJob)
	unlock := func() {}
	defer func() { unlock() }()
	for event := (holder.Event{}); ; {
		var step holder.Step
		event.At = time.Now()
		err := h.Update(func(s *holder.State) bool {
			step = c.Step(s, event)
			_, writes := step.(holder.Commit)
			return writes || (step == nil && (!start.Later || c.Err != nil))
		})
		if err != nil {
			if event.Wrote != "" {
				err = fmt.Errorf("the write was made, but: %w", err)
			}
			return holder.Result{Err: errors.Join(event.Err, err)}
		}
		switch step := step.(type) {
		case nil:
			return c.Result
		case holder.Lock:
			unlock()
			event = holder.Event{}
			if unlock, event.Err = h.Lock(ctx, step); event.Err != nil {
				unlock = func() {}
			}
		case holder.Seal:
			event = h.guard(ctx, step, step.Lease)
		case holder.Read:
			event = h.guard(ctx, step, step.Lease)
		case holder.Commit:
			event = h.guard(ctx, step, step.Lease)
		case holder.Precheck, holder.LoadLastRead, holder.Inspect, holder.Compare, holder.Note, holder.Unchanged:
			event = h.Guard(ctx, step)
		case holder.Pause:
			event = holder.Event{Err: sleep(ctx, time.Duration(step))}
		default:
			event = Call(ctx, h.Service, step)
		}
	}
}

// guard renews the lease while this process works under it. What comes of a
// renewal does not matter here: the resource has the last word.
func (h Host) guard(ctx context.Context, step holder.Step, l holder.Lease) holder.Event {
	working, done := context.WithCancel(ctx)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer done()
	beating.Go(func() {
		for l.ID != "" && sleep(working, max(l.TTL()/holder.BeatsPerTTL, time.Millisecond)) == nil {
			if _, err := h.Service.Renew(working, api.RenewRequest{LeaseID: l.ID}); errors.Is(err, api.ErrFenced) {
				return
			}
		}
	})
	return h.Guard(ctx, step)
}

// Call takes a step that is a request for the service.
func Call(ctx context.Context, service Service, step holder.Step) (e holder.Event) {
	var renewal api.Renewal
	switch step := step.(type) {
	case api.AcquireRequest:
		e.Grant, e.Err = service.Acquire(ctx, step)
	case api.RenewRequest:
		renewal, e.Err = service.Renew(ctx, step)
		e.Lease, e.Resumed = renewal.Lease, renewal.Resumed
	case api.ClaimRequest:
		renewal, e.Err = service.Claim(ctx, step)
		e.Lease, e.Resumed = renewal.Lease, renewal.Resumed
	case api.ReleaseRequest:
		ctx, cancel := parting(ctx)
		defer cancel()
		e.Lease, e.Err = service.Release(ctx, step)
	case api.ReportRequest:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
		defer cancel()
		_, e.Err = service.Report(ctx, step)
	case api.LeasesQuery:
		for more := true; more; {
			var page api.LeaseList
			page, e.Err = service.Leases(ctx, step)
			e.Leases, step.After, more = append(e.Leases, page.Leases...), page.Next, e.Err == nil && page.Next != ""
		}
	case api.StateQuery:
		e.State, e.Err = service.Changes(ctx, step)
	case api.EventsQuery:
		var page api.EventPage
		page, e.Err = service.Events(ctx, step)
		e.Events = page.Events
	default:
		e.Err = fmt.Errorf("%T is no request for the service", step)
	}
	return e
}

// parting returns a context that ends a little after ctx does.
func parting(ctx context.Context) (context.Context, func()) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(partingTime, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
