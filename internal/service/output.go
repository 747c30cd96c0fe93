package service

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
)

func at(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

func names(resources []api.Resource) []string {
	return each(resources, api.Resource.String)
}

func mode(shared bool) api.Mode {
	if shared {
		return api.ModeShared
	}
	return api.ModeExclusive
}

func leaseView(l *lease.Lease, now int64) api.Lease {
	view := api.Lease{
		Resources: names(l.Resources), Holder: l.Holder, Purpose: l.Purpose, Token: l.Token, State: l.State, Mode: mode(l.Shared),
		TTLMs: l.TTL, GrantedAt: at(l.GrantedAt), RenewedAt: at(l.RenewedAt), ExpiresAt: at(l.ExpiresAt), AsOf: at(now),
		Work: workView(l.Work),
	}
	if l.State == api.StateHeld {
		view.ExpiresInMs = max(0, l.ExpiresAt-now)
	}
	return view
}

func leaseViews(leases []*lease.Lease, now int64) []api.Lease {
	return each(leases, func(l *lease.Lease) api.Lease { return leaseView(l, now) })
}

func grantView(namespace string, l *lease.Lease, previous []*lease.Lease, now int64) api.Grant {
	id := leaseID(l)
	grant := api.Grant{Lease: leaseView(l, now), LeaseID: id, Secret: api.LeaseSecret(id), Namespace: namespace, Previous: []api.Previous{}}
	left := maxPageBytes
	for i, token := range l.Previous {
		found := slices.IndexFunc(previous, func(p *lease.Lease) bool { return p.Token == token })
		if found < 0 || left <= 0 {
			continue
		}
		p := previous[found]
		left -= lease.Bytes(l.Resources[i:i+1], p.Holder, p.Purpose, p.Note)
		grant.Previous = append(grant.Previous, api.Previous{
			Resource: l.Resources[i].Name, Holder: p.Holder, Purpose: p.Purpose, Token: p.Token, State: p.State, Mode: mode(p.Shared),
			EndedAt: at(p.EndedAt), Note: p.Note,
			Writes: each(p.Writes, func(w lease.Write) api.Write {
				left -= lease.Bytes(nil, w.Resource, w.Detail)
				return api.Write{At: at(w.At), Resource: w.Resource, Detail: w.Detail}
			}),
		})
	}
	return grant
}

func waiterView(w *lease.Waiter) api.Waiter {
	return api.Waiter{
		Resources: names(w.Resources), Holder: w.Holder, Purpose: w.Purpose, Work: workView(w.Work),
		Since: at(w.Since), Mode: mode(w.Shared), Pool: w.Pool,
	}
}

func eventView(e *lease.Event) api.Event {
	view := api.Event{
		ID: strconv.FormatInt(e.ID, 10), At: at(e.At), Type: e.Type, Resources: names(e.Resources), Holder: e.Holder,
		Token: e.Token, Detail: e.Detail, Reason: e.Reason, Key: e.Key, WaitedMs: e.Waited, Work: workView(e.Work), Unused: e.Unused,
		TTLMs: e.TTL, GrantedAt: at(e.GrantedAt), RenewedAt: at(e.RenewedAt), MaxGapMs: e.MaxGap, Pool: e.Pool, Count: e.Count,
	}
	if e.Shared {
		view.Mode = api.ModeShared
	}
	return view
}

// refusal returns the error for a result, or nil if it is a success.
func refusal(caller Caller, r *lease.Result) error {
	var e *api.Error
	switch r.Outcome {
	case lease.Done:
		return nil
	case lease.Fenced:
		var facts []string
		if r.Refusal.Reason == api.ReasonUnknown {
			facts = append(facts, fmt.Sprintf("It was looked for in the namespace %q.", caller.Namespace))
		}
		e = api.Fenced(caller.inScope(r.Refusal), facts...)
	case lease.Blocked:
		e = held(r)
	case lease.Deadlock:
		e = deadlock(caller, r)
	case lease.Expired:
		e = api.Errorf(api.CodeLapsed, "the lease with token %d passed its deadline %s ago and no writer has taken it; a renew resumes it",
			r.Lease.Token, duration(r.Now-r.Lease.ExpiresAt))
	case lease.KeyReused:
		return api.Invalidf("Idempotency-Key", "it was used before with another body; use a new key for a new request")
	case lease.TooManyLeases:
		return api.Errorf(api.CodeOverloaded, "the namespace has %d held leases, which is all that limits.leases allows", r.Header.Held)
	case lease.TooManyWaiters:
		return api.Errorf(api.CodeOverloaded, "the namespace has %d waiters, which is all that limits.waiters allows", r.Header.Waiting)
	default:
		return storeError(fmt.Errorf("it gave the unexpected outcome %q", r.Outcome))
	}
	e.AsOf = at(r.Now)
	return e
}

func held(r *lease.Result) *api.Error {
	detail, free := "someone is ahead in the queue", int64(0)
	if len(r.Leases) > 0 {
		l := r.Leases[0]
		detail = fmt.Sprintf("%s holds %s for another %s unless it renews",
			rival(l.Holder, l.Work, l.Purpose), quoted(l.Resources), duration(l.ExpiresAt-r.Now))
		if l.Shared {
			detail += ", as a shared lease"
		}
		const named = 5
		for _, l := range r.Leases[1:min(len(r.Leases), named)] {
			detail += fmt.Sprintf("; %s holds %s for another %s",
				rival(l.Holder, l.Work, l.Purpose), quoted(l.Resources), duration(l.ExpiresAt-r.Now))
		}
		if len(r.Leases) > named {
			detail += "; there are more"
		}
	} else if len(r.Waiters) > 0 {
		w := r.Waiters[0]
		detail = fmt.Sprintf("%s is ahead in the queue for %s", rival(w.Holder, w.Work, w.Purpose), quoted(w.Resources))
	}
	for _, l := range r.Leases {
		free = max(free, l.ExpiresAt-r.Now)
	}
	e := api.Errorf(api.CodeHeld, "%s", detail+api.HeldAdvice)
	inTheWay(e, r, r.Waiters)
	e.RetryAfter = time.Duration(free) * time.Millisecond
	return e
}

func inTheWay(e *api.Error, r *lease.Result, waiters []*lease.Waiter) {
	e.HeldBy = leaseViews(leading(r.Leases, maxPageBytes/2), r.Now)
	e.Waiters = each(leading(waiters, maxPageBytes/2), waiterView)
}

// rival names a holder so that a person can find it.
func rival(holder, work, purpose string) string {
	name := strconv.Quote(holder) + workView(work).Where()
	if purpose != "" {
		name += fmt.Sprintf(" (%q)", api.Clip(purpose, 200))
	}
	return name
}

func quoted(resources []api.Resource) string {
	return strconv.Quote(api.Clip(strings.Join(names(resources), ", "), 200))
}

// deadlock names the cycle, as far as the caller may see it.
func deadlock(caller Caller, r *lease.Result) *api.Error {
	asker, others := r.Waiters[0], r.Waiters[1:]
	cycle := fmt.Sprintf("%q would wait for %s", asker.Holder, quoted(asker.Resources))
	var waiters []*lease.Waiter
	for _, w := range others {
		if !caller.sees(w.Resources) {
			cycle += " behind another holder, which waits for something else"
			continue
		}
		cycle += fmt.Sprintf(" behind %q, which waits for %s", w.Holder, quoted(w.Resources))
		waiters = append(waiters, w)
	}
	e := api.Errorf(api.CodeHeld, "waiting would be a deadlock: %s behind %q; release what you hold, then ask for all that you need in one lease", cycle, asker.Holder)
	e.Reason = api.ReasonDeadlock
	inTheWay(e, r, waiters[:min(len(waiters), 16)])
	return e
}

func duration(ms int64) time.Duration {
	d := time.Duration(max(0, ms)) * time.Millisecond
	if d > 10*time.Second {
		return d.Round(time.Second)
	}
	return d
}

func storeError(err error) error {
	if errors.Is(err, store.ErrTooManyNamespaces) {
		return api.Errorf(api.CodeOverloaded, "%v", err)
	}
	return api.Errorf(api.CodeUnavailable, "the lease store cannot be used now: %v. This says nothing about who holds what", err)
}

func errStopping() error {
	return api.Errorf(api.CodeUnavailable, "this server is stopping; try again, here or at another server")
}
