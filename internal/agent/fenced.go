package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
)

// loss is a lease that the holder lost, and whose state it has not read since.
type loss struct {
	Resources Resources   `json:"resources"`
	Refusal   api.Refusal `json:"refusal"`
}

// Unread is the fenced-then-read rule: it is FENCED from when the holder learns
// that it lost a lease until it reads the state. It asks nobody.
func (a *Agent) Unread() error {
	rec, err := a.load()
	if err != nil {
		return err
	}
	return rec.refuse(nil)
}

// refuse applies the rule to an acquire or a write of resources.
func (r *record) refuse(resources Resources) error {
	if len(r.Lost) > 0 {
		// Naming the loss that the request is about saves the reader a step.
		i := max(0, slices.IndexFunc(r.Lost, func(l loss) bool { return l.Resources.Overlaps(resources...) }))
		refusal := r.Lost[i].Refusal
		refusal.Reason = api.ReasonUnread
		var others Resources
		for _, l := range slices.Delete(slices.Clone(r.Lost), i, i+1) {
			others = others.with(l.Resources...)
		}
		var facts []string
		if lost := r.Lost[i].Resources; len(lost) > 1 {
			facts = append(facts, "That lease was on "+Quote(lost.Names())+".")
		}
		if len(others) > 0 {
			facts = append(facts, "You also lost "+Quote(others.Names())+", whose state you must read too.")
		}
		return api.Fenced(refusal, facts...)
	}
	for _, changed := range r.Changed {
		if slices.ContainsFunc(resources, func(r api.Resource) bool { return r.Key == changed.Key }) {
			return api.Fenced(api.Refusal{Reason: api.ReasonChanged, Resource: changed.Name},
				"A write was refused for this already, and you have not read it since.")
		}
	}
	return nil
}

func (r *record) readAgain(read func(api.Resource) bool) {
	r.Changed = slices.DeleteFunc(r.Changed, read)
}

func refusalOf(err error) (api.Refusal, bool) {
	if e, ok := errors.AsType[*api.Error](err); ok && e.Code == api.CodeFenced {
		return e.Refusal, true
	}
	return api.Refusal{}, false
}

// addFact adds a sentence to what a FENCED says was found.
func addFact(err error, fact string) {
	if e, ok := errors.AsType[*api.Error](err); ok {
		detail := e.Detail + " " + fact
		e.Detail, e.Message = detail, strings.Replace(e.Message, e.Detail, detail, 1)
	}
}

// learn takes the answer to a call about a lease, and returns it. If it is
// FENCED, the lease is lost. One that has left the record or been parked
// meanwhile was given up by another command of this holder, and is no loss.
func (a *Agent) learn(l Lease, answer error) error {
	refusal, fenced := refusalOf(answer)
	if !fenced {
		return answer
	}
	return errors.Join(answer, a.update(func(rec *record) {
		if now := rec.lease(l.ID); now != nil && now.Parked == l.Parked {
			rec.lose(l, refusal)
		}
	}))
}

func (r *record) lose(l Lease, refusal api.Refusal) {
	if named, err := api.ParseResource(refusal.Resource); err != nil || !l.Resources.Overlaps(named) {
		refusal.Resource = l.Resources[0].Name
	}
	refusal.Token = cmp.Or(refusal.Token, l.Token)
	r.drop(l.ID)
	r.Lost = append(r.Lost, loss{Resources: l.Resources, Refusal: refusal})
}

// notice is learn for a call that writes nothing. A lease that was released is
// then no loss, since only its own holder can have done that.
func (a *Agent) notice(l Lease, answer error) error {
	if refusal, _ := refusalOf(answer); refusal.Reason != api.ReasonReleased {
		return a.learn(l, answer)
	}
	return a.update(func(rec *record) {
		if now := rec.lease(l.ID); now != nil && !now.Parked {
			rec.drop(l.ID)
		}
	})
}

// review asks what became of the leases that the holder never released, and
// changes none. It returns the live ones, and FENCED for one found to be lost.
func (a *Agent) review(ctx context.Context) (map[api.Token]api.Lease, error) {
	rec, err := a.load()
	if err != nil {
		return nil, err
	}
	leases := slices.DeleteFunc(rec.Leases, func(l Lease) bool { return l.Parked })
	if len(leases) == 0 {
		return nil, nil
	}
	live, err := a.live(ctx)
	if err != nil {
		return nil, err
	}
	var lost error
	for _, l := range leases {
		if _, ok := live[l.Token]; ok {
			continue
		}
		// Only a refusal says why the lease ended, and who came after it.
		_, err := a.Service.Renew(ctx, api.RenewRequest{LeaseID: l.ID})
		if err = a.notice(l, err); errors.Is(err, api.ErrFenced) {
			lost = cmp.Or(lost, err)
		} else if err != nil && !errors.Is(err, api.ErrHeld) {
			return nil, err
		}
	}
	return live, lost
}

// live returns the held and lapsed leases under this holder's name.
func (a *Agent) live(ctx context.Context) (map[api.Token]api.Lease, error) {
	live := map[api.Token]api.Lease{}
	for query := (api.LeasesQuery{Holder: a.Holder}); ; {
		page, err := a.Service.Leases(ctx, query)
		for _, l := range page.Leases {
			live[l.Token] = l
		}
		if query.After = page.Next; err != nil || page.Next == "" {
			return live, err
		}
	}
}

// admit is what every acquire and write begins with: the rule, then unparking.
func (a *Agent) admit(ctx context.Context, resources Resources) error {
	rec, err := a.load()
	if err != nil {
		return err
	}
	if err := rec.refuse(resources); err != nil {
		return err
	}
	// A lease that stays parked behind a waiter matters only to those who need it.
	if err := a.Unpark(ctx); !errors.Is(err, api.ErrHeld) {
		return err
	}
	return nil
}
