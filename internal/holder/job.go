package holder

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Job is a program at work under the holder's leases. The driver takes one out of
// the state when it finds it dead.
type Job struct {
	ID        string    `json:"id"`
	Resources Resources `json:"resources"`
	// Refs are those of its leases. The first release stored none.
	Refs []string `json:"refs,omitzero"`
	// Lost says why one of its leases ended. No read takes it away.
	Lost api.Refusal `json:"lost,omitzero"`
}

func (j Job) uses(l Lease) bool {
	if j.Refs == nil {
		return j.Resources.Overlaps(l.Resources...)
	}
	return slices.Contains(j.Refs, l.Ref)
}

func (s *State) inUse(l Lease) bool {
	return slices.ContainsFunc(s.Jobs, func(j Job) bool { return j.uses(l) })
}

// inside reports whether a job that uses l also runs under the lease with a secret.
func (s *State) inside(secret string, l Lease) bool {
	return slices.ContainsFunc(s.Leases, func(own Lease) bool {
		return api.LeaseSecret(own.ID) == secret && slices.ContainsFunc(s.Jobs, func(j Job) bool { return j.uses(own) && j.uses(l) })
	})
}

func (s *State) job(id string) Job {
	if i := slices.IndexFunc(s.Jobs, func(j Job) bool { return j.ID == id }); i >= 0 {
		return s.Jobs[i]
	}
	return Job{Refs: []string{}}
}

func (j Job) fenced() error {
	if j.Lost.Reason == "" {
		return nil
	}
	return api.Fenced(j.Lost)
}

// StartJob takes and seals a lease for a job or, with no resources, uses those
// that the holder has. Its Own are the job's leases. Even if it fails, FinishJob
// must follow.
type StartJob struct {
	ID string
	Acquire
}

func (g StartJob) pursue(c *Command) (err error) {
	asked := g.Resources
	if g.By = ByRun; len(asked) > 0 {
		asked, err = g.take(c)
	} else {
		asked, err = c.takeAll()
	}
	if err != nil || len(asked) == 0 {
		return err
	}
	c.Own = c.overlapping(asked)
	if c.Lease.Resources.Covers(asked...) {
		c.Own = []Lease{c.Lease}
	}
	job := Job{ID: g.ID, Resources: asked}
	for _, l := range c.Own {
		job.Refs = append(job.Refs, l.Ref)
		if c.s.lease(l.ID) == nil {
			return gravest(c.allowed(asked, true), c.noLease(asked[0]))
		}
	}
	c.s.Jobs = append(c.s.Jobs, job)
	for i, l := range c.Own {
		if err := c.seal(&c.Own[i]); err != nil {
			return err
		}
		if l.Unread {
			if err := c.read(Read{Resources: l.Resources, Lease: l, Quiet: true}, nil); err != nil {
				return err
			}
		}
	}
	if err := c.allowed(asked, !g.Shared); err != nil {
		return err
	}
	// Sealing may have outlasted the lease.
	return Beat{ID: g.ID}.pursue(c)
}

// takeAll locks the holder's leases, and returns their resources.
func (c *Command) takeAll() (all Resources, _ error) {
	if err := c.enter(nil); err != nil {
		return nil, err
	}
	for _, l := range c.leases(func(Lease) bool { return true }) {
		all = all.With(l.Resources...)
	}
	if len(all) == 0 {
		return nil, nil
	}
	if err := c.prepare(Request{Resources: all}, lockWait); err != nil {
		return nil, err
	}
	if err := c.renew(all, 0, func(Lease) bool { return true }); err != nil {
		return nil, err
	}
	for _, l := range c.overlapping(all) {
		if _, err := c.outlastReaders(l); err != nil {
			return nil, err
		}
	}
	return where(all, func(r api.Resource) bool { _, held := c.covering(r); return held }), nil
}

// Beat renews a job's leases, and is FENCED once one of them has ended.
type Beat struct{ ID string }

func (g Beat) pursue(c *Command) error {
	c.Leases = nil
	err := c.renew(nil, 0, c.s.job(g.ID).uses)
	return gravest(err, c.s.job(g.ID).fenced())
}

// Refused takes the FENCED with which a resource turned a job away.
type Refused struct {
	Lease    Lease
	Resource api.Resource
	Err      error
}

func (g Refused) pursue(c *Command) error { return c.refusedBy(g.Lease, g.Resource, g.Err) }

// FinishJob releases what a job took, unless another job still uses it. It is
// FENCED if one of the job's leases turns out to have been lost.
type FinishJob struct{ ID string }

func (g FinishJob) pursue(c *Command) error {
	job := c.s.job(g.ID)
	c.s.Jobs = slices.DeleteFunc(c.s.Jobs, func(j Job) bool { return j.ID == g.ID })
	err := c.eachLease(lockWait, func(l Lease) bool { return job.uses(l) && l.By == ByRun && !c.s.inUse(l) }, func(l Lease) error { return c.release(l, "") })
	if err != nil && !errors.Is(err, api.ErrFenced) {
		return gravest(fmt.Errorf("the lease could not be released, and will lapse: %w", err), job.fenced())
	}
	return gravest(err, c.renew(nil, 0, job.uses), job.fenced())
}

const (
	// BeatsPerTTL leaves room for a heartbeat or two to fail.
	BeatsPerTTL = 3
	// longestBeat bounds how long a job outlives a revoke, however long its TTL.
	longestBeat = 5 * time.Second
)

// Pulse times a job's beats. Age, below, is the time since the last beat that was
// answered was sent.
type Pulse struct {
	// TTL is the shortest among the job's leases, or zero if it has none.
	TTL     time.Duration
	failing bool
}

// Pause returns how long to wait before the next beat.
func (p *Pulse) Pause(age time.Duration) time.Duration {
	gap := min(cmp.Or(p.TTL/BeatsPerTTL, longestBeat), longestBeat)
	if p.failing {
		return min(gap/4, p.TTL-age)
	}
	return gap - age
}

// Patience returns how long the next beat may take. After this process was itself
// stopped past the TTL, the service gets one chance to say that nobody came.
func (p *Pulse) Patience(age time.Duration) time.Duration {
	if age >= p.TTL && !p.failing {
		return time.Second
	}
	return p.TTL - age
}

// Beaten takes the result of a beat, and returns why the job must stop, if so.
func (p *Pulse) Beaten(beat Result, age time.Duration) error {
	switch p.failing = beat.Err != nil; {
	case errors.Is(beat.Err, api.ErrFenced), errors.Is(beat.Err, api.ErrHeld):
		return beat.Err
	case p.failing && age >= p.TTL:
		return api.Errorf(api.CodeUnavailable, "no heartbeat was confirmed for the whole TTL of %s, so the lease may have gone. The last failure: %v", p.TTL, beat.Err)
	case !p.failing && len(beat.Leases) > 0:
		p.TTL = time.Duration(slices.MinFunc(beat.Leases, func(a, b api.Lease) int { return cmp.Compare(a.TTLMs, b.TTLMs) }).TTLMs) * time.Millisecond
	}
	return nil
}
