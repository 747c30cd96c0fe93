package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/disk"
	"github.com/leasefence/leasefence/internal/agent/guard/kinds"
)

func keyOf(s guard.Target) string { return digest(s.Kind, s.Resource.Key, s.Place) }

// Sites returns every guard of the project, for CloseSites when done. If one
// kind fails, it returns the others' sites beside the error.
func (a *Agent) Sites(ctx context.Context) ([]guard.Target, error) {
	var sites []guard.Target
	var failures []error
	for _, k := range kinds.All() {
		found, err := k.All(ctx, a.Project)
		sites, failures = append(sites, found...), append(failures, err)
	}
	return sites, errors.Join(failures...)
}

// CloseSites lets go of the sites' connections.
func CloseSites(sites []guard.Target) {
	for _, s := range sites {
		if closer, ok := s.Guard.(io.Closer); ok {
			_ = closer.Close()
		}
	}
}

// eachSite calls visit once for each site that a lease on resources seals.
func (a *Agent) eachSite(ctx context.Context, resources Resources, visit func(guard.Target) error) error {
	var all []guard.Target
	defer func() { CloseSites(all) }()
	for _, k := range kinds.All() {
		for _, r := range resources {
			found, err := k.Sealed(ctx, a.Project, r)
			if all = append(all, found...); err != nil {
				return err
			}
		}
	}
	visited := map[string]bool{}
	for _, s := range all {
		if key := keyOf(s); !visited[key] {
			visited[key] = true
			if err := visit(s); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Agent) fence(l Lease) guard.Fence {
	return guard.NewFence(a.Service.Namespace(), a.Holder, l.Token, l.ID)
}

// seal raises every fence of a lease that this project has not sealed yet. If
// that fails, the lease is released: it would promise what it cannot keep.
func (a *Agent) seal(ctx context.Context, l Lease) error {
	if slices.Contains(l.SealedIn, a.Project.Root) {
		return nil
	}
	err := a.sealSites(ctx, l)
	if err == nil {
		return a.updateLease(l.ID, func(l *Lease) { l.SealedIn = append(l.SealedIn, a.Project.Root) })
	}
	err = a.learn(l, err)
	a.abandon(ctx, l)
	return errors.Join(err, a.update(func(rec *record) { rec.drop(l.ID) }))
}

func (a *Agent) sealSites(ctx context.Context, l Lease) error {
	return a.eachSite(ctx, l.Resources, func(s guard.Target) error {
		err := s.Guard.Seal(ctx, a.fence(l))
		refusal, fenced := refusalOf(err)
		switch {
		case err == nil:
			return nil
		case !fenced:
			return fmt.Errorf("the lease was released, because %q could not be sealed: %w", s.Resource, err)
		}
		if state, err := a.Service.State(ctx, s.Resource.Name); err == nil && refusal.CurrentToken > state.HighestToken {
			return fmt.Errorf("the lease was released, because %q is fenced at token %d and the service has issued none above %d. "+
				"Its store was replaced or lost data: run `leasefence floor --from-resources`, then acquire again",
				s.Resource, refusal.CurrentToken, state.HighestToken)
		}
		if !l.Resources.Covers(s.Resource) {
			// Leases that do not overlap each other can share a site, and seal it in
			// any order. The higher fence keeps out all that this one would.
			return nil
		}
		a.report(ctx, l, s.Resource, "", err)
		return err
	})
}

// seen is what a holder last read or wrote at a site.
type seen struct {
	Version guard.Version `json:"version,omitzero"`
	// Pending is what a write meant to leave, until its outcome is known.
	Pending guard.Version `json:"pending,omitzero"`
	// PinnedBy is the Ref of the lease at whose grant Version was read.
	PinnedBy string `json:"pinned_by,omitzero"`
}

func (s seen) equal(other seen) bool {
	return maps.Equal(s.Version, other.Version) && maps.Equal(s.Pending, other.Pending) && s.PinnedBy == other.PinnedBy
}

func (a *Agent) seenPath(s guard.Target) string {
	return filepath.Join(a.dir, "seen-"+keyOf(s)+".json")
}

func (a *Agent) seenAt(s guard.Target) (seen, error) {
	var last seen
	err := disk.Load(a.seenPath(s), &last)
	return last, err
}

func (a *Agent) updateSeen(s guard.Target, change func(*seen)) error {
	return a.locked(func() error {
		before, err := a.seenAt(s)
		if err != nil {
			return err
		}
		after := before
		if change(&after); after.equal(before) {
			return nil
		}
		return disk.Save(a.seenPath(s), after, privateFile)
	})
}

// LastRead returns what the holder last read or wrote at a site, or nil.
func (a *Agent) LastRead(s guard.Target) (guard.Version, error) {
	last, err := a.seenAt(s)
	return last.Version, err
}

// Read reads one site and remembers it. It does not lift the fenced-then-read
// rule, which State does.
func (a *Agent) Read(ctx context.Context, s guard.Target) (guard.Reading, error) {
	rec, err := a.load()
	if err != nil {
		return guard.Reading{}, err
	}
	last, err := a.seenAt(s)
	if err != nil {
		return guard.Reading{}, err
	}
	reading, err := s.Guard.Read(ctx, last.Version)
	if err != nil {
		return reading, err
	}
	next := seen{Version: reading.Version}
	if l, held := rec.covering(s.Resource); held && s.Pinned {
		if last.PinnedBy == l.Ref {
			return reading, nil
		}
		// Before the seal, an earlier holder's write can still land.
		if slices.Contains(l.SealedIn, a.Project.Root) {
			next.PinnedBy = l.Ref
		}
	}
	return reading, a.updateSeen(s, func(now *seen) {
		// If the holder wrote meanwhile, this reading is the older of the two.
		if now.equal(last) {
			*now = next
		}
	})
}

// Remember notes that the holder has read a target at a version.
func (a *Agent) Remember(s guard.Target, version guard.Version) error {
	if err := a.updateSeen(s, func(s *seen) { *s = seen{Version: version} }); err != nil {
		return err
	}
	return a.update(func(rec *record) { rec.readAgain(s.Resource.Covers) })
}
