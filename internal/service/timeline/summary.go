package timeline

import (
	"cmp"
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

// shownDetail bounds the caller's text in a summary. The event has all of it.
const shownDetail = 300

// label is what the command and the page call an entry.
func label(kind api.EventType, work *api.Work) string {
	if kind == api.EventWrite && len(work.Dropped) > 0 {
		return "TAKE-OVER"
	}
	switch kind {
	case api.EventExpire:
		return "lapse"
	case api.EventFenced, api.EventRevoke, api.EventReset, TypeBypass:
		return strings.ToUpper(string(kind))
	default:
		return string(kind)
	}
}

// facts is the part of an event's summary that is not the caller's text. Its
// lease took over from took, and next from it.
func facts(e *lease.Event, w *work, took []*span, next *span) string {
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
		add(w.Branch != "", "on branch", api.Clip(w.Branch, shownDetail))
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
		add(true, refusal(e, w, next))
		if e.Count > 1 {
			add(true, fmt.Sprintf("%d times", e.Count))
		}
	case api.EventWrite:
		add(len(w.Dropped) > 0, "dropped others'", map[bool]string{false: "commits", true: "migrations"}[w.Action == api.ActionRun])
		// What it dropped may be kept only there.
		add(len(w.Dropped) > 0 && w.Tree != "", "in work tree", api.Clip(w.Tree, shownDetail))
		add(w.Branch != "" && w.Action != api.ActionPush, "on branch", api.Clip(w.Branch, shownDetail))
	case api.EventRead:
		add(w.Action != api.ActionGone, "read the state")
		add(w.Action == api.ActionGone, "found that the branch is gone, with migrations that were not merged")
	case api.EventRevoke, api.EventFloor:
		add(e.Type == api.EventFloor, "every later token is higher")
		add(e.Key != "", "by key", e.Key)
	default:
	}
	return strings.Join(parts, ", ")
}

// refusal says what was tried, and whose work stopped it.
func refusal(e *lease.Event, w *work, next *span) string {
	rival := api.Clip(w.Rival, api.MaxHolderBytes)
	if rival == "" && next != nil && next.from <= e.At && (e.Reason == api.ReasonSuperseded || e.Reason == api.ReasonUnread) {
		rival = next.holder.name.shown
	}
	if rival != "" && rival == e.Holder {
		rival = "another lease in its name"
	}
	why := strings.Replace(cmp.Or(causes[e.Reason], causes[api.ReasonUnknown]), "RIVAL", cmp.Or(rival, "another holder"), 1)
	if e.Reason == api.ReasonUnread && rival != "" {
		why += " to " + rival
	}
	request, _, _ := strings.Cut(e.Detail, ": ")
	switch tried := cmp.Or(attempts[string(w.Action)], attempts[request]); {
	case w.Action == api.ActionSeal:
		return "was stopped when " + cmp.Or(rival, "another holder") + " took over"
	case tried != "":
		return "tried to " + tried + ", but " + why
	}
	return "was refused, as " + why
}

// attempts are by action, or by the request that the rules refused.
var attempts = map[string]string{
	string(api.ActionEdit): "edit", string(api.ActionPush): "push", string(api.ActionRun): "run a command",
	string(api.ActionAcquire): "get a lease",

	"renew": "renew its lease", "release": "release its lease", "check": "use its token", "claim": "write",
	"report": "report a write",
}

var causes = map[api.Reason]string{
	api.ReasonSuperseded: "RIVAL had taken over",
	api.ReasonReleased:   "the lease had been released",
	api.ReasonRevoked:    "an admin had revoked the lease",
	api.ReasonReset:      "the store had restarted or lost data",
	api.ReasonMaxHold:    "the lease had reached the longest hold allowed",
	api.ReasonNotCovered: "the token is not for this resource or holder",
	api.ReasonUnknown:    "it had no lease on record",
	api.ReasonReadOnly:   "the lease is only for reading",
	api.ReasonChanged:    "it had not seen what RIVAL changed",
	api.ReasonUnread:     "it had lost its lease",
	api.ReasonConflict:   "its migration collides with one that is merged",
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

func summary(r *row) string {
	facts, detail := r.form.facts, r.detail.shown
	// The facts of a refusal have said which request it was.
	if request, rest, _ := strings.Cut(detail, ": "); r.form.kind == api.EventFenced && attempts[request] != "" {
		detail = rest
	}
	switch detail = api.Clip(detail, shownDetail); {
	case facts == "" || detail == "":
		facts += detail
	case r.form.label == string(api.EventWrite):
		facts = detail + ", " + facts
	default:
		facts += ": " + detail
	}
	return api.Printable(facts + sequelNotes[r.sequel])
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
