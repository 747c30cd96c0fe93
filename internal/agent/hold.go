package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
)

// beatsPerTTL leaves room for a heartbeat or two to fail.
const beatsPerTTL = 3

// Renew extends the holder's leases that overlap names, or all of them, and sets
// their TTL unless it is zero.
func (a *Agent) Renew(ctx context.Context, names []string, ttl time.Duration) ([]api.Lease, error) {
	resources, err := a.resolve(names)
	if err != nil {
		return nil, err
	}
	if ttl < 0 || (ttl > 0 && ttl < time.Millisecond) {
		return nil, api.Invalidf("ttl", "%s is too short", ttl)
	}
	failures := []error{a.Unpark(ctx)}
	rec, err := a.load()
	if err != nil {
		return nil, err
	}
	renewed := []api.Lease{}
	for _, l := range rec.Leases {
		if l.Parked || !selects(resources, l.Resources) {
			continue
		}
		renewal, err := a.Service.Renew(ctx, api.RenewRequest{LeaseID: l.ID, TTLMs: ttl.Milliseconds()})
		if err == nil {
			renewed = append(renewed, renewal.Lease)
			err = a.updateLease(l.ID, func(l *Lease) { l.TTLMs = renewal.TTLMs })
		}
		if failures = append(failures, a.notice(l, err)); errors.Is(err, api.ErrUnavailable) {
			break
		}
	}
	if rec, err = a.load(); err != nil {
		return renewed, err
	}
	failures = append(failures, rec.unreadOf(resources))
	for _, r := range resources {
		if len(rec.overlapping(Resources{r})) == 0 {
			failures = append(failures, a.noLease(r))
		}
	}
	return renewed, gravest(failures)
}

// selects reports whether a command's resources, where none means all, take in
// those of a lease.
func selects(named, lease Resources) bool { return len(named) == 0 || named.Overlaps(lease...) }

// unreadOf keeps a command about a lost lease from looking like a success.
func (r *record) unreadOf(named Resources) error {
	if slices.ContainsFunc(r.Lost, func(l loss) bool { return selects(named, l.Resources) }) {
		return r.refuse(named)
	}
	return nil
}

func (a *Agent) noLease(r api.Resource) error {
	return api.Errorf(api.CodeInvalid, "%q holds no lease on %q. Call acquire (in a shell: `leasefence acquire %s`) and read the state that it shows",
		a.Holder, r, argument(r))
}

// Heartbeat renews every lease that is not parked. It is FENCED only if it finds
// one newly lost, and makes no request if nothing is held.
func (a *Agent) Heartbeat(ctx context.Context) error {
	_, err := a.heartbeat(ctx, nil)
	return err
}

// heartbeat returns the shortest TTL among the leases that it renewed.
func (a *Agent) heartbeat(ctx context.Context, resources Resources) (time.Duration, error) {
	rec, err := a.load()
	if err != nil {
		return 0, err
	}
	var shortest time.Duration
	var failures []error
	for _, l := range rec.Leases {
		// The lease of a killed run has no work behind it, and is left to lapse.
		if l.Parked || !selects(resources, l.Resources) || (l.By == ByRun && !a.inUse(rec, l)) {
			continue
		}
		renewal, err := a.Service.Renew(ctx, api.RenewRequest{LeaseID: l.ID})
		if ttl := time.Duration(renewal.TTLMs) * time.Millisecond; err == nil && (shortest == 0 || ttl < shortest) {
			shortest = ttl
		}
		if failures = append(failures, a.notice(l, err)); errors.Is(err, api.ErrUnavailable) {
			break
		}
	}
	return shortest, gravest(failures)
}

// keepAlive renews a lease while this process works under it, until stop. What
// comes of a renewal does not matter here: the resource has the last word.
func (a *Agent) keepAlive(ctx context.Context, l Lease) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(max(l.ttl()/beatsPerTTL, time.Millisecond)):
			}
			if _, err := a.Service.Renew(ctx, api.RenewRequest{LeaseID: l.ID}); errors.Is(err, api.ErrFenced) {
				return
			}
		}
	})
	return func() {
		cancel()
		beating.Wait()
	}
}

// Release ends the holder's leases that overlap names, or all of them. A lease
// ends whole. Note is shown to the next holder.
func (a *Agent) Release(ctx context.Context, names []string, note string) ([]api.Lease, error) {
	resources, err := a.resolve(names)
	if err != nil {
		return nil, err
	}
	released, err := a.releaseEach(ctx, lockLimit, note, func(_ *record, l Lease) bool { return selects(resources, l.Resources) })
	if err != nil {
		return released, err
	}
	rec, err := a.load()
	if err != nil {
		return released, err
	}
	return released, rec.unreadOf(resources)
}

// ReleaseIdle ends every lease that no running command uses, for a turn's end.
func (a *Agent) ReleaseIdle(ctx context.Context, note string) ([]api.Lease, error) {
	return a.releaseEach(ctx, 0, note, func(rec *record, l Lease) bool { return !a.inUse(rec, l) })
}

// CountToolCall notes a tool call, and releases each lease that a hook took once
// limit calls in a row have not touched it.
func (a *Agent) CountToolCall(ctx context.Context, touched []api.Resource, limit int) ([]api.Lease, error) {
	rec, err := a.load()
	if err != nil || !slices.ContainsFunc(rec.Leases, func(l Lease) bool { return l.By == ByHook }) {
		return nil, err
	}
	if err := a.update(func(rec *record) {
		for i, l := range rec.Leases {
			if l.Resources.Overlaps(touched...) {
				rec.Leases[i].IdleCalls = 0
			} else if l.By == ByHook {
				rec.Leases[i].IdleCalls++
			}
		}
	}); err != nil {
		return nil, err
	}
	return a.releaseEach(ctx, 0, "", func(rec *record, l Lease) bool {
		return l.By == ByHook && l.IdleCalls >= limit && !a.inUse(rec, l)
	})
}

func (a *Agent) releaseEach(ctx context.Context, limit time.Duration, note string, pick func(*record, Lease) bool) ([]api.Lease, error) {
	released := []api.Lease{}
	err := a.eachLease(ctx, limit, pick, func(l Lease) error {
		ended, err := a.Service.Release(ctx, api.ReleaseRequest{LeaseID: l.ID, Note: note})
		if err != nil {
			return a.learn(l, err)
		}
		released = append(released, ended)
		return a.update(func(rec *record) { rec.drop(l.ID) })
	})
	return released, err
}
