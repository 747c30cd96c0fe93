package timeline

import (
	"fmt"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/duration"
)

// shownDetail bounds the caller's text in a summary. The event has all of it.
const shownDetail = 300

func summary(e api.Event, taken []lapse) string {
	var parts []string
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	switch e.Type {
	case api.EventGrant:
		add("TTL %s", duration.Millis(e.TTLMs))
		if e.WaitedMs > 0 {
			add("waited %s", duration.Millis(e.WaitedMs))
		}
		if len(taken) == 1 {
			add("takes over from %s (token %d)", taken[0].Holder, taken[0].Token)
		} else if len(taken) > 1 {
			add("takes over %d lapsed leases", len(taken))
		}
	case api.EventExpire:
		add("no heartbeat for %s", duration.Format(e.At.Sub(e.RenewedAt)))
	case api.EventResume:
		add("nobody came, so the token stands")
	case api.EventRelease:
		add("after %s", duration.Format(e.At.Sub(e.GrantedAt)))
		// A gap between two renews has no event of its own.
		if notable(e.MaxGapMs, e.TTLMs) {
			add("longest heartbeat gap %s", duration.Millis(e.MaxGapMs))
		}
	case api.EventFenced:
		add("%s", e.Reason)
	case api.EventRevoke, api.EventFloor:
		if e.Type == api.EventFloor {
			add("every later token is higher")
		}
		if e.Key != "" {
			add("by key %s", e.Key)
		}
	default:
	}
	text := strings.Join(parts, ", ")
	if text != "" && e.Detail != "" {
		text += ": "
	}
	return api.Printable(text + api.Clip(e.Detail, shownDetail))
}

func silence(under api.Event, from, to time.Time, ongoing bool) Entry {
	text := fmt.Sprintf("%s silent for %s", api.Printable(under.Holder), duration.Format(to.Sub(from)))
	if ongoing {
		text += " so far"
	}
	return Entry{
		Event:   api.Event{At: to, Type: TypeSilence, Resources: under.Resources, Holder: under.Holder, Token: under.Token},
		Summary: text, From: from, Ongoing: ongoing,
	}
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
