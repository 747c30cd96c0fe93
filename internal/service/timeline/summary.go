package timeline

import (
	"fmt"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/duration"
	"github.com/leasefence/leasefence/internal/service/lease"
)

// Entry is one row of a printed timeline.
type Entry = api.TimelineEntry

// TypeBypass is the type of a write that went around a guard. Only the resource
// knows of one, so the command adds these entries itself.
const TypeBypass api.EventType = "bypass"

const (
	// shownDetail bounds the caller's text in a summary. The event has all of it.
	shownDetail = 300
	unreadNote  = " (no read of the state since)"
)

// label is what the command and the page call a type of entry.
func label(kind api.EventType) string {
	switch kind {
	case api.EventExpire:
		return "lapse"
	case api.EventFenced, api.EventRevoke, api.EventReset, TypeBypass:
		return strings.ToUpper(string(kind))
	default:
		return string(kind)
	}
}

// facts is the part of an event's summary that is not the caller's text.
func facts(e *lease.Event, took []*span) string {
	var parts []string
	add := func(when bool, words ...string) {
		if when {
			parts = append(parts, strings.Join(words, " "))
		}
	}
	switch e.Type {
	case api.EventGrant:
		add(e.Shared, "shared")
		add(e.Pool, "from a pool")
		add(true, "TTL", duration.Millis(e.TTL))
		add(e.Waited > 0, "waited", duration.Millis(e.Waited))
		if len(took) == 1 {
			add(true, fmt.Sprintf("takes over from %s (token %d)", took[0].holder.name.shown, took[0].token))
		} else if len(took) > 1 {
			add(true, fmt.Sprintf("takes over %d lapsed leases, from %s", len(took), holdersOf(took)))
		}
	case api.EventExpire:
		add(true, "no heartbeat for", duration.Millis(e.At-e.RenewedAt))
	case api.EventResume:
		add(true, "no other holder took it, so the token stands")
	case api.EventRelease:
		add(true, "after", duration.Millis(e.At-e.GrantedAt))
		// A gap between two renews has no event of its own.
		add(notable(e.MaxGap, e.TTL), "longest heartbeat gap", duration.Millis(e.MaxGap))
	case api.EventFenced:
		add(true, string(e.Reason))
		if e.Count > 1 {
			add(true, fmt.Sprintf("%d times", e.Count))
		}
	case api.EventRead:
		add(true, "read the state")
	case api.EventRevoke, api.EventFloor:
		add(e.Type == api.EventFloor, "every later token is higher")
		add(e.Key != "", "by key", e.Key)
	default:
	}
	return strings.Join(parts, ", ")
}

// holdersOf names the first few holders of some leases.
func holdersOf(spans []*span) string {
	const most = 3
	var names []string
	seen := map[*holder]bool{}
	for _, sp := range spans {
		if !seen[sp.holder] && len(names) < most {
			names = append(names, sp.holder.name.shown)
		}
		seen[sp.holder] = true
	}
	if len(seen) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(seen)-most)
	}
	return strings.Join(names, ", ")
}

func summary(facts, detail string, unread bool) string {
	if facts != "" && detail != "" {
		facts += ": "
	}
	if facts += api.Clip(detail, shownDetail); unread {
		facts += unreadNote
	}
	return api.Printable(facts)
}

// silentFor is a silence's summary, after its holder's name.
func silentFor(p period, now int64) string {
	if p.to == endless {
		return "silent for " + duration.Millis(now-p.from) + " so far"
	}
	return "silent for " + duration.Millis(p.to-p.from)
}

// Bypass returns the entry of a write that went around a guard at a known time.
func Bypass(resource, what string, at time.Time) Entry {
	return Entry{Event: api.Event{At: at.UTC(), Type: TypeBypass, Resources: []string{resource}, Detail: what}, Summary: api.Printable(what)}
}

// BypassBetween is Bypass for a write that was made by to, and after from
// unless that is zero.
func BypassBetween(resource, what string, from, to time.Time) Entry {
	entry := Bypass(resource, what, to)
	entry.From, entry.Approximate = from.UTC(), true
	if from.IsZero() {
		entry.Summary += "; its time is not recorded"
	} else {
		entry.Summary += "; up to " + duration.Format(to.Sub(from)) + " before this"
	}
	return entry
}
