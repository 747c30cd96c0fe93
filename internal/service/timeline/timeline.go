// Package timeline turns events into an account that a person can read: in
// order of time, with silences and takeovers called out, and with users' text
// made safe for a terminal. It makes no request, and imports only api and
// duration from this module.
package timeline

import (
	"maps"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// The types of entry that are not events of the service.
const (
	// TypeSilence is a time in which a holder with a lease was not heard from.
	TypeSilence api.EventType = "silence"
	// TypeBypass is a write that went around a guard, as the resource has it.
	TypeBypass api.EventType = "bypass"
)

// What a Narrator remembers is bounded, since it may follow for days.
const (
	keptLapses  = 1000
	keptHolders = 100_000
)

// Entry is one line of a timeline. Only an event of the service has an ID.
type Entry struct {
	api.Event
	// Summary is the line's last column, safe for a terminal.
	Summary string `json:"summary"`
	// From is when a silence began, or the earliest that a bypass can have been.
	From time.Time `json:"from,omitzero"`
	// Ongoing is set on a silence that had not ended by At.
	Ongoing bool `json:"ongoing,omitzero"`
	// Approximate is set if At is only the latest that it can have been.
	Approximate bool `json:"approximate,omitzero"`
	// Supersedes has the lapsed leases that a grant took over.
	Supersedes []api.Token `json:"supersedes,omitzero"`
}

// Narrator turns events, given in the service's order, into entries. The zero
// value is ready for use.
type Narrator struct {
	holders map[string]*holder
	// lapses are the leases that a grant can still take over.
	lapses []lapse
}

type holder struct {
	heard time.Time
	// lapse is the first expire since it was last heard from.
	lapse *api.Event
	// spent is the lease under which it was last refused.
	spent api.Token
}

type lapse struct {
	api.Event
	resources []api.Resource
}

// Add returns the entry of an event, after that of the silence which it ends.
func (n *Narrator) Add(e api.Event) []Entry {
	var entries []Entry
	entry := Entry{Event: e}
	var taken []lapse
	switch e.Type {
	case api.EventExpire:
		n.lapsed(e)
	case api.EventGrant:
		taken = n.takeOver(e)
	case api.EventResume, api.EventRelease, api.EventRevoke, api.EventReset:
		n.lapses = slices.DeleteFunc(n.lapses, func(l lapse) bool { return l.Token == e.Token })
	default:
	}
	if fromHolder(e) {
		entries = n.holder(e.Holder).hear(e)
	}
	for _, l := range taken {
		entry.Supersedes = append(entry.Supersedes, l.Token)
	}
	entry.Summary = summary(e, taken)
	return append(entries, entry)
}

// Silent returns an entry for each holder that let a lease lapse and has not
// been heard from by now. A renew is no event, so live tells of those.
func (n *Narrator) Silent(now time.Time, live []api.Lease) []Entry {
	renewed := map[string]time.Time{}
	for _, l := range live {
		renewed[l.Holder] = latest(renewed[l.Holder], l.RenewedAt)
	}
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(n.holders)) {
		if h := n.holders[name]; h.lapse != nil && renewed[name].Before(h.lapse.At) {
			entries = append(entries, silence(*h.lapse, latest(h.heard, renewed[name]), now, true))
		}
	}
	return entries
}

// fromHolder reports whether an event shows that its holder was at work.
func fromHolder(e api.Event) bool {
	others := []api.EventType{api.EventExpire, api.EventRevoke, api.EventReset, api.EventFloor}
	return e.Holder != "" && !slices.Contains(others, e.Type) && e.Reason != api.ReasonNotCovered
}

func (n *Narrator) holder(name string) *holder {
	if n.holders[name] == nil {
		if n.holders == nil || len(n.holders) >= keptHolders {
			n.holders = map[string]*holder{}
		}
		n.holders[name] = &holder{}
	}
	return n.holders[name]
}

func (n *Narrator) lapsed(e api.Event) {
	h := n.holder(e.Holder)
	if h.heard = latest(h.heard, e.RenewedAt); h.lapse == nil || e.RenewedAt.After(h.lapse.At) {
		h.lapse = &e
	}
	n.lapses = append(n.lapses[max(0, len(n.lapses)-keptLapses+1):], lapse{e, parse(e.Resources)})
}

// hear notes a sign of life, and returns the silence that it ends if that is notable.
func (h *holder) hear(e api.Event) []Entry {
	under, from := h.lapse, h.heard
	if e.Type != api.EventGrant {
		from = latest(from, e.RenewedAt)
		if under == nil && e.TTLMs > 0 && e.Token != h.spent && e.Reason != api.ReasonReleased {
			under = &e
		}
	}
	h.heard, h.lapse = e.At, nil
	if e.Type == api.EventFenced && e.Reason != api.ReasonChanged {
		h.spent = e.Token
	}
	if under == nil || !notable(e.At.Sub(from).Milliseconds(), under.TTLMs) {
		return nil
	}
	return []Entry{silence(*under, from, e.At, false)}
}

// notable is true of a gap that lapsed its lease, or came near to it.
func notable(gapMs, ttlMs int64) bool { return 4*gapMs >= 3*ttlMs }

func (n *Narrator) takeOver(grant api.Event) (taken []lapse) {
	granted := parse(grant.Resources)
	n.lapses = slices.DeleteFunc(n.lapses, func(l lapse) bool {
		overlaps := slices.ContainsFunc(granted, func(r api.Resource) bool { return slices.ContainsFunc(l.resources, r.Overlaps) })
		if overlaps {
			taken = append(taken, l)
		}
		return overlaps
	})
	return taken
}

// Sort puts entries in order of time. An expire is stamped with its deadline,
// but recorded when the service notices.
func Sort(entries []Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.At.Compare(b.At) })
}

func parse(names []string) []api.Resource {
	var resources []api.Resource
	for _, name := range names {
		if r, err := api.ParseResource(name); err == nil {
			resources = append(resources, r)
		}
	}
	return resources
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
