package holder

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// Job is a program at work under the holder's leases. The driver takes one out of
// the state when it finds it dead.
type Job struct {
	ID        string    `json:"id"`
	Resources Resources `json:"resources"`
	// Refs are those of its leases.
	Refs []string `json:"refs,omitzero"`
	// Name is set if it named its resources, and so keeps other such jobs off them,
	// unless both are Shared.
	Name   string `json:"name,omitzero"`
	Shared bool   `json:"shared,omitzero"`
	// Lost says why one of its leases ended. No read takes it away.
	Lost api.Refusal `json:"lost,omitzero"`
}

func (j Job) uses(l Lease) bool { return slices.Contains(j.Refs, l.Ref) }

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
	return Job{}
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
	// Name tells a person which job it is, and Inside has the jobs that it is part of.
	Name   string
	Inside []string
	// Later leaves the last step to Launch, for a driver that has more to prepare.
	Later bool
}

func (g StartJob) pursue(c *Command) (err error) {
	c.attempt, c.action = cmp.Or(g.Purpose, "run"), api.ActionRun
	taken := g.Resources
	c.applies = taken
	if g.By = ByRun; len(taken) > 0 {
		taken, err = g.takeTurn(c)
	} else {
		taken, err = c.takeAll()
	}
	job := Job{ID: g.ID, Shared: g.Shared}
	// Whoever waits for a folder that the holder is editing keeps that lease from being widened, but not from its database.
	if l, held := c.covering(g.Resources...); isDeadlock(err) && held && !l.Shared && !g.Any {
		g.Resources, job.Refs = c.Ties.Of(g.Resources), []string{l.Ref}
		c.applies = g.Resources
		taken, err = g.takeTurn(c)
	}
	if err != nil || len(taken) == 0 {
		return err
	}
	c.Own = c.overlapping(taken)
	if c.Lease.Resources.Covers(taken...) {
		c.Own = []Lease{c.Lease}
	}
	if job.Resources = taken; len(g.Resources) > 0 {
		job.Name = g.Name
	}
	for _, l := range c.Own {
		job.Refs = append(job.Refs, l.Ref)
		if c.s.lease(l.ID) == nil {
			return gravest(c.allowed(taken, changing), c.noLease(taken[0]))
		}
	}
	c.s.Jobs = append(c.s.Jobs, job)
	for i := range c.Own {
		// A job that names nothing does not get a database by a lease that an edit took.
		if l := c.Own[i]; l.By != ByHook || slices.ContainsFunc(l.Resources, IsTie) {
			c.applies = c.applies.With(l.Resources...)
		}
		if err := c.seal(&c.Own[i]); err != nil {
			return err
		}
	}
	if err := g.clear(c, taken); err != nil || g.Later {
		return err
	}
	return Launch{ID: g.ID}.pursue(c)
}

// Launch is the last step before a job's program starts. Until it has passed, the
// job's leases count as unused.
type Launch struct{ ID string }

func (g Launch) pursue(c *Command) error {
	// Sealing and preparing may have outlasted the lease.
	if err := Beat(g).pursue(c); err != nil {
		return err
	}
	for _, l := range c.leases(c.s.job(g.ID).uses) {
		c.s.amend(l.ID, func(now *Lease) { now.noteRead(l.Resources); now.Ran = true })
	}
	return nil
}

// clear keeps a job from starting over work that its author has not seen. The job
// reads the state for itself, and shows the model nothing.
func (g StartJob) clear(c *Command, taken Resources) error {
	next := changing
	if g.Shared {
		next = acquiring
	}
	writable := where(taken, func(r api.Resource) bool { return !g.Shared && c.leaseOn(r) != "" })
	reviews, err := c.noNews(c.Ties.withMembers(writable), api.ActionRun)
	if err == nil {
		// This comes last, for a read beside this command.
		err = c.allowed(taken, next)
	}
	if err != nil {
		return err
	}
	for _, v := range reviews {
		c.reportFiles(v)
	}
	return nil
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

func (g Refused) pursue(c *Command) error {
	c.action = api.ActionRun
	return c.refusedBy(g.Lease, g.Resource, g.Err)
}

// JobWrote tells the history what a job has changed in a resource.
type JobWrote struct {
	Lease    Lease
	Resource api.Resource
	Detail   string
	Work     api.Work
}

func (g JobWrote) pursue(c *Command) error {
	g.Work.Action = api.ActionRun
	c.reportWrite(g.Lease.ID, g.Resource, g.Detail, g.Work)
	return nil
}

// FinishJob releases what a job took, unless another job still uses it. It is
// FENCED if one of the job's leases turns out to have been lost.
type FinishJob struct{ ID string }

func (g FinishJob) pursue(c *Command) error {
	job := c.s.job(g.ID)
	c.s.Jobs = slices.DeleteFunc(c.s.Jobs, func(j Job) bool { return j.ID == g.ID })
	err := c.eachLease(lockWait, func(l Lease) bool { return job.uses(l) && l.By == ByRun && !c.s.inUse(l) }, func(l Lease) error { return c.release(l, "") })
	for _, l := range c.leases(func(l Lease) bool { return job.uses(l) && !l.Shared }) {
		c.observe(l.Resources)
	}
	if err != nil && !errors.Is(err, api.ErrFenced) {
		return gravest(fmt.Errorf("the lease could not be released, and will lapse: %w", err), job.fenced())
	}
	return gravest(err, c.renew(nil, 0, job.uses), job.fenced())
}
