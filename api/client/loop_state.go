package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Status asks the service where the loop stands. Put its String in the model's
// context on each turn and after a compaction. It renews nothing, and makes no
// request if the loop holds nothing. An outage is reported in Problem.
func (l *Loop) Status(ctx context.Context) Status {
	status := Status{Holder: l.config.Holder, AsOf: time.Now().UTC(), Leases: []api.Lease{}, Parked: []string{}, Fenced: []string{}}
	_ = l.each(func(lease *loopLease) error {
		if lease.parked != "" {
			status.Parked = append(status.Parked, lease.grant.Resources...)
			return nil
		}
		live, err := l.look(ctx, lease)
		switch {
		case err == nil:
			status.Leases, status.AsOf = append(status.Leases, live), live.AsOf
		case !errors.Is(err, ErrFenced):
			status.Problem = err.Error()
		}
		return err
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, refusal := range l.unread {
		status.Fenced = append(status.Fenced, refusal.Resource)
	}
	return status
}

// look returns a lease as the service has it, or the FENCED that ended it.
func (l *Loop) look(ctx context.Context, lease *loopLease) (api.Lease, error) {
	query := api.LeasesQuery{Holder: lease.grant.Holder, Resource: lease.grant.Resources[0]}
	for {
		page, err := l.client.Leases(ctx, query)
		if err != nil {
			return api.Lease{}, err
		}
		if i := slices.IndexFunc(page.Leases, func(live api.Lease) bool { return live.Token == lease.grant.Token }); i >= 0 {
			return page.Leases[i], nil
		}
		if query.After = page.Next; page.Next == "" {
			// It is neither held nor lapsed, so a renew can only say why not.
			err := l.renew(ctx, lease)
			return lease.grant.Lease, err
		}
	}
}

// ReadState returns the service's view of a resource, and lifts the FENCED that
// followed its loss. Call it for the model's read_state tool, outside Tool, and
// show the model the resource's own content with it.
func (l *Loop) ReadState(ctx context.Context, resource string) (api.State, error) {
	read, err := parseResources([]string{resource})
	if err != nil {
		return api.State{}, err
	}
	// A loss that came before this read is answered by it, and a later one is not.
	lost := l.Status(ctx).Fenced
	state, err := l.client.State(ctx, resource)
	if err != nil {
		return api.State{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unread = slices.DeleteFunc(l.unread, func(r api.Refusal) bool {
		return slices.Contains(lost, r.Resource) && granted(r.Resource).Overlaps(read[0])
	})
	return state, nil
}

// mustRead returns FENCED while the state of a lost resource is unread.
func (l *Loop) mustRead() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unread) == 0 {
		return nil
	}
	return api.Fenced(l.unread[0])
}
