package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard/disk"
)

// errBusy marks a turn that another command of this holder did not give up.
var errBusy = errors.New("another command of this holder is at work on it")

// turn runs step while no other command of this holder takes, gives up or writes
// under a lease that overlaps resources. Step gets the record as of then.
func (a *Agent) turn(ctx context.Context, resources Resources, limit time.Duration, step func(*record) error) error {
	if _, err := a.Folder(); err != nil {
		return err
	}
	for scope, done := resources, false; ; {
		err := a.withLocks(ctx, scope, limit, func() error {
			rec, err := a.load()
			if err != nil {
				return err
			}
			// A lease is given up whole, so the turn must span all of it.
			size := len(scope)
			for _, l := range rec.overlapping(resources) {
				scope = scope.with(l.Resources...)
			}
			if done = len(scope) == size; done {
				return step(rec)
			}
			return nil
		})
		if err != nil || done {
			return err
		}
	}
}

// withLocks locks each resource alone and the folders above it shared, so that
// two sets exclude each other when they overlap. Names share a bounded number of
// lock files, which are taken in order.
func (a *Agent) withLocks(ctx context.Context, resources Resources, limit time.Duration, step func() error) error {
	const digits = 3
	shared := map[string]bool{}
	for _, r := range resources {
		for _, key := range r.Ancestors() {
			shared[digest(key)[:digits]] = true
		}
	}
	for _, r := range resources {
		shared[digest(r.Key)[:digits]] = false
	}
	for _, name := range slices.Sorted(maps.Keys(shared)) {
		lock := a.lock("turn-" + name)
		lock.Shared = shared[name]
		unlock, err := lock.Take(ctx, limit)
		if errors.Is(err, disk.ErrBusy) {
			return busy{api.Errorf(api.CodeHeld, "%s: %v. Let that command finish first", Quote(resources.Names()), errBusy)}
		} else if err != nil {
			return err
		}
		defer unlock()
	}
	return step()
}

// busy is a HELD that is also errBusy.
type busy struct{ held *api.Error }

func (b busy) Error() string   { return b.held.Error() }
func (b busy) Unwrap() []error { return []error{b.held, errBusy} }

// eachLease runs step, in its turn, on each lease that pick selects. A failure
// does not stop the rest, unless it is an outage.
func (a *Agent) eachLease(ctx context.Context, limit time.Duration, pick func(*record, Lease) bool, step func(Lease) error) error {
	rec, err := a.load()
	if err != nil {
		return err
	}
	var failures []error
	for _, l := range rec.Leases {
		if !pick(rec, l) {
			continue
		}
		err := a.turn(ctx, l.Resources, limit, func(now *record) error {
			if current, ok := now.covering(l.Resources...); ok && pick(now, current) {
				return step(current)
			}
			return nil
		})
		if limit == 0 && errors.Is(err, errBusy) {
			continue
		}
		if failures = append(failures, err); errors.Is(err, api.ErrUnavailable) {
			break
		}
	}
	return gravest(failures)
}

// gravest returns the first FENCED, or else the first failure.
func gravest(failures []error) error {
	var first error
	for _, err := range failures {
		if errors.Is(err, api.ErrFenced) {
			return err
		}
		if first == nil {
			first = err
		}
	}
	return first
}
