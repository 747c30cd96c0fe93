// Package stats turns a stretch of history into hold times, heartbeat gaps,
// waits and TTL advice. It has no I/O and no clock, and imports only api,
// duration and the rule book's records.
package stats

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

const (
	// reservation is the hold time from which a lease is pointed out.
	reservation = 30 * time.Minute

	shownResources    = 50
	shownReservations = 10
)

// Input is all that Compute reads.
type Input struct {
	// Events are oldest first, and Held are the leases held at Now.
	Events []lease.Event
	Held   []*lease.Lease
	// Now is in Unix milliseconds.
	Now int64
	// MinTTL and MaxTTL bound the advice.
	MinTTL, MaxTTL time.Duration
	// Shown reports whether a resource may be named in the result.
	Shown func(api.Resource) bool
}

// Compute returns all of the statistics but their Window and AsOf.
func Compute(in Input) api.Stats {
	type group struct {
		resource api.Resource
		lives    []*life
	}
	groups := map[string]*group{}
	var all []*life
	for _, l := range lives(in.Events, in.Held) {
		l.resources = slices.DeleteFunc(slices.Clone(l.resources), func(r api.Resource) bool { return !in.Shown(r) })
		if len(l.resources) > 0 {
			all = append(all, l)
		}
		for _, r := range l.resources {
			if groups[r.Key] == nil {
				groups[r.Key] = &group{resource: r}
			}
			groups[r.Key].lives = append(groups[r.Key].lives, l)
		}
	}
	busiest := slices.SortedFunc(maps.Values(groups), func(a, b *group) int {
		return cmp.Or(cmp.Compare(len(b.lives), len(a.lives)), cmp.Compare(a.resource.Key, b.resource.Key))
	})
	result := api.Stats{
		Overall: in.usage(all), Resources: []api.ResourceUsage{}, MoreResources: max(0, len(busiest)-shownResources),
		Reservations: in.reservations(all), ReservationMs: reservation.Milliseconds(),
	}
	for _, g := range busiest[:len(busiest)-result.MoreResources] {
		result.Resources = append(result.Resources, api.ResourceUsage{Resource: g.resource.Name, Usage: in.usage(g.lives)})
	}
	return result
}

func (in *Input) usage(lives []*life) api.Usage {
	u := api.Usage{Leases: len(lives)}
	var holds, gaps, waits []int64
	ttls := map[int64]int{}
	for _, l := range lives {
		u.Lapsed += count(l.lapsed)
		u.Abandoned += count(l.away)
		u.Fenced += count(l.fenced)
		u.Reservations += count(in.isReservation(l))
		if l.endedAt != 0 {
			holds = append(holds, l.hold(in.Now))
		}
		if l.gapKnown() {
			gaps = append(gaps, l.gap)
		}
		if l.granted {
			waits = append(waits, l.waited)
		}
		if ttls[l.ttl]++; ttls[l.ttl] >= ttls[u.TTLMs] {
			u.TTLMs = l.ttl
		}
	}
	u.FenceRate = share(u.Fenced, u.Leases)
	u.Hold, u.Gap, u.Wait = distribution(holds), distribution(gaps), distribution(waits)
	advise(&u, gaps, ladder(in.MinTTL, in.MaxTTL))
	return u
}

func (in *Input) isReservation(l *life) bool { return l.hold(in.Now) >= reservation.Milliseconds() }

// reservations lists those still held first, since they can be acted on.
func (in *Input) reservations(lives []*life) []api.Reservation {
	long := slices.DeleteFunc(slices.Clone(lives), func(l *life) bool { return !in.isReservation(l) })
	slices.SortStableFunc(long, func(a, b *life) int {
		return cmp.Or(count(b.held)-count(a.held), cmp.Compare(b.hold(in.Now), a.hold(in.Now)))
	})
	listed := []api.Reservation{}
	for _, l := range long[:min(len(long), shownReservations)] {
		r := api.Reservation{
			Holder: l.holder, Token: l.token, GrantedAt: time.UnixMilli(l.grantedAt).UTC(), HeldMs: l.hold(in.Now), StillHeld: l.held,
		}
		for _, resource := range l.resources {
			r.Resources = append(r.Resources, resource.Name)
		}
		listed = append(listed, r)
	}
	return listed
}

// distribution sorts values, and describes them.
func distribution(values []int64) api.Distribution {
	if len(values) == 0 {
		return api.Distribution{}
	}
	slices.Sort(values)
	rank := func(percent int) int64 { return values[(len(values)*percent+99)/100-1] }
	return api.Distribution{Count: len(values), P50Ms: rank(50), P90Ms: rank(90), P99Ms: rank(99), MaxMs: rank(100)}
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }
