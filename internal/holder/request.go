package holder

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
)

// requestLife is how long an unanswered request waits for a command that overlaps it.
const requestLife = 24 * time.Hour

// Request is an acquire whose lease is not in the state. If its command is killed,
// the key recovers the lease id, so that the holder does not block itself.
type Request struct {
	Key       string    `json:"key"`
	Resources Resources `json:"resources"`
	// Pool is set to ask for one of Resources. It is the key of the pool's first member.
	Pool        string     `json:"pool,omitzero"`
	Shared      bool       `json:"shared,omitzero"`
	TTLMs       int64      `json:"ttl_ms,omitzero"`
	Purpose     string     `json:"purpose,omitzero"`
	IfLastToken *api.Token `json:"if_last_token,omitzero"`
	Service     string     `json:"service,omitzero"`
	At          time.Time  `json:"at"`
}

// scope is what a command locks while it waits for the answer. The members of a
// pool stay unlocked, so that the holder can release the one that is waited for.
func (k Request) scope() Resources {
	if k.Pool != "" {
		return Resources{{Name: k.Resources[0].Name, Key: "\x00" + strings.ReplaceAll(k.Pool, "/", "\x00")}}
	}
	return k.Resources
}

func (c *Command) send(k Request, wait time.Duration) Event {
	req := api.AcquireRequest{
		Resources: k.Resources.Names(), Holder: c.Holder, TTLMs: k.TTLMs, WaitMs: wait.Milliseconds(),
		Purpose: k.Purpose, IfLastToken: k.IfLastToken, IdempotencyKey: k.Key,
	}
	if k.Pool != "" {
		req.Resources, req.AnyOf = nil, req.Resources
	}
	if k.Shared {
		req.Mode = api.ModeShared
	}
	return c.do(req)
}

func (s *State) answered(k Request) {
	s.Requests = slices.DeleteFunc(s.Requests, func(other Request) bool { return other.Key == k.Key })
}

// request acquires, under the lock of k's scope. After a grant the request stays
// in the state, until the caller has kept the lease or given it back.
func (c *Command) request(k *Request, wait time.Duration) (api.Grant, error) {
	k.Key, k.At, k.Service = cmp.Or(k.Key, c.newKey()), c.now(), c.Service
	c.s.Requests = append(where(c.s.Requests, func(old Request) bool { return c.now().Sub(old.At) < requestLife }), *k)
	e := c.send(*k, wait)
	if e.Err != nil && !inDoubt(e.Err) {
		c.s.answered(*k)
	}
	return e.Grant, e.Err
}

// giveBack releases the grant of a request. If that fails, a later command does it.
func (c *Command) giveBack(k Request, leaseID string) error {
	err := c.do(api.ReleaseRequest{LeaseID: leaseID}).Err
	if !inDoubt(err) {
		c.s.answered(k)
	}
	return err
}

// recoverGrants releases what killed commands were granted, and returns it. A
// request that overlaps this command's lock has no command behind it.
func (c *Command) recoverGrants() (released []api.Lease, _ error) {
	for _, k := range where(c.s.Requests, func(k Request) bool { return k.scope().Overlaps(c.locked...) }) {
		listed := c.do(api.LeasesQuery{Holder: c.Holder})
		if listed.Err != nil {
			return released, listed.Err
		}
		// Repeating a request that was never granted would take the resource afresh.
		if !slices.ContainsFunc(listed.Leases, func(l api.Lease) bool {
			resources, _ := Parse(l.Resources...)
			return resources.Overlaps(k.Resources...) && !slices.ContainsFunc(c.s.Leases, func(own Lease) bool { return !own.Parked && own.is(l) })
		}) {
			if cmp.Or(k.Service, c.Service) == c.Service {
				c.s.answered(k)
			}
			continue
		}
		e := c.send(k, 0)
		if e.Err == nil {
			c.passOver(k, e.Grant.Token)
			e.Err = c.giveBack(k, e.Grant.LeaseID)
		}
		if inDoubt(e.Err) {
			return released, e.Err
		}
		if c.s.answered(k); e.Err == nil {
			e.Grant.State = api.StateReleased
			released = append(released, e.Grant.Lease)
		}
	}
	return released, nil
}

// recoverIdle does that for the requests that pick selects, if their locks are free.
func (c *Command) recoverIdle(pick func(Request) bool) (released []api.Lease, _ error) {
	for _, k := range where(c.s.Requests, pick) {
		if c.lock(k.scope(), 0) == nil {
			recovered, err := c.recoverGrants()
			if released = append(released, recovered...); err != nil {
				return released, err
			}
		}
	}
	return released, nil
}

// passOver lets parked leases be taken back after a grant that was to continue
// them. That grant showed that nobody came, and is not itself someone.
func (c *Command) passOver(k Request, granted api.Token) {
	for i, l := range c.s.Leases {
		if l.Parked && k.IfLastToken != nil && k.Resources.Covers(l.Resources...) {
			c.s.Leases[i].Token = max(l.Token, granted)
		}
	}
}

func (c *Command) leaseOf(grant api.Grant, by Taker) Lease {
	resources, _ := Parse(grant.Resources...)
	l := Lease{
		ID: grant.LeaseID, Ref: c.newKey(), Resources: resources, Token: grant.Token, TTLMs: grant.TTLMs,
		Purpose: grant.Purpose, By: by, Service: c.Service, Shared: grant.Mode == api.ModeShared, Unread: true, Grant: grant,
	}
	for _, p := range grant.Previous {
		if r, err := api.ParseResource(p.Resource); err == nil && l.Shared {
			l.Writers.Set(r.Key, p.Token)
		}
	}
	return l
}

// keep puts a grant in the state, in place of the parked leases that it continues,
// and seals it. A lease that cannot be sealed would promise what it cannot keep:
// it is given back, and the others are parked as before.
func (c *Command) keep(k Request, grant api.Grant, l Lease, continued ...Lease) (Lease, error) {
	for _, old := range continued {
		l.Ref, l.By, l.Note = old.Ref, longerLived(l.By, old.By), old.Note
		l.noteRead(old.readParts())
		c.s.drop(old.ID)
	}
	c.s.answered(k)
	c.s.Leases = append(c.s.Leases, l)
	err := c.seal(&l)
	if err == nil || errors.Is(err, api.ErrFenced) || c.s.lease(l.ID) == nil {
		return l, err
	}
	c.s.drop(l.ID)
	if k.Key != "" {
		c.s.Requests = append(c.s.Requests, k)
	}
	c.s.Leases = append(c.s.Leases, continued...)
	c.passOver(k, grant.Token)
	if refusal, _ := RefusalOf(c.giveBack(k, l.ID)); refusal.Reason == api.ReasonRevoked {
		for _, old := range continued {
			c.s.lose(old, refusal)
		}
	}
	if len(continued) > 0 {
		return l, fmt.Errorf("your lease stays as it was, because %w", err)
	}
	return l, fmt.Errorf("the lease was released, because %w", err)
}

// seal raises the fences of a lease, unless this project's have it already.
func (c *Command) seal(l *Lease) error {
	if slices.Contains(l.SealedIn, c.Place) {
		return nil
	}
	e := c.do(Seal{Lease: *l})
	for _, report := range e.Reports {
		c.do(report)
	}
	if e.Err != nil {
		return c.refusedBy(*l, e.Resource, e.Err)
	}
	l.SealedIn = append(slices.Clone(l.SealedIn), c.Place)
	c.s.amend(l.ID, func(now *Lease) { now.SealedIn = append(now.SealedIn, c.Place) })
	return nil
}

// refusedBy takes a resource's answer to a lease's token. If it is FENCED, the
// lease is lost. The service may not know, as after a loss of data, and would go
// on holding the resource for a lease that nobody can use.
func (c *Command) refusedBy(l Lease, r api.Resource, answer error) error {
	if refusal, fenced := RefusalOf(answer); fenced {
		if c.s.lease(l.ID) != nil {
			c.s.lose(l, refusal)
		}
		c.reportRefusal(l.ID, r, answer)
		c.releaseIfLive(l)
	}
	return answer
}

// releaseIfLive asks first, so that the history shows one refusal and not two.
func (c *Command) releaseIfLive(l Lease) {
	if slices.ContainsFunc(c.do(api.LeasesQuery{Holder: c.Holder}).Leases, l.is) {
		c.do(api.ReleaseRequest{LeaseID: l.ID})
	}
}
