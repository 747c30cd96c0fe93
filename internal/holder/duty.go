package holder

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Duty is something whose state the holder must read before it goes on.
type Duty struct {
	Resources Resources   `json:"resources"`
	Refusal   api.Refusal `json:"refusal"`
	// LeaseID is the lease under which the history hears of refusals, if any.
	LeaseID string `json:"lease_id,omitzero"`
	// Read is true once the state was read, until the model has been shown it.
	Read bool `json:"read,omitzero"`
	// Guessed is true if what was read seems to be the work of the holder's own shell
	// command. The duty then bars only a guarded write, which that read would permit.
	Guessed bool `json:"guessed,omitzero"`
}

// changed is the duty that follows a write which met other content than was read.
func changed(r api.Resource, leaseID string) Duty {
	return Duty{Resources: Resources{r}, Refusal: api.Refusal{Reason: api.ReasonChanged, Resource: r.Name}, LeaseID: leaseID}
}

// missed tells a stale duty that is about another holder's grant. It takes in all
// that overlaps its resource, and an acquire may answer it.
func (d Duty) missed() bool { return d.Refusal.CurrentToken != 0 }

func (d Duty) same(other Duty) bool { return d.Refusal == other.Refusal && d.LeaseID == other.LeaseID }

// end takes a lease out of the state, and tells the jobs that ran under it.
func (s *State) end(l Lease, why api.Refusal) api.Refusal {
	if named, err := api.ParseResource(why.Resource); err != nil || !l.Resources.Overlaps(named) {
		why.Resource = l.Resources[0].Name
	}
	why.Token = cmp.Or(why.Token, l.Token)
	s.drop(l.ID)
	for i, job := range s.Jobs {
		if job.uses(l) {
			s.Jobs[i].Lost = why
		}
	}
	return why
}

func (s *State) drop(id string) {
	s.Leases = slices.DeleteFunc(s.Leases, func(l Lease) bool { return l.ID == id })
}

// lose ends a lease against the holder's will.
func (s *State) lose(l Lease, why api.Refusal) {
	s.Lost = append(s.Lost, Duty{Resources: l.Resources, Refusal: s.end(l, why), LeaseID: l.ID})
}

// owe adds a stale duty, in place of an older one of its kind on that resource.
func (s *State) owe(d Duty) {
	s.Stale = append(slices.DeleteFunc(s.Stale, func(old Duty) bool {
		return old.Resources.has(d.Resources[0]) && old.missed() == d.missed()
	}), d)
}

// answer notes that the duties which read selects have been read.
func (s *State) answer(now time.Time, read func(Duty) bool) {
	for _, duties := range [][]Duty{s.Lost, s.Stale} {
		for i, d := range duties {
			duties[i].Read = d.Read || read(d)
		}
	}
	if !s.Harness.watching(now) {
		s.shown()
	}
}

// shown lifts the duties that were read.
func (s *State) shown() {
	read := func(d Duty) bool { return d.Read }
	s.Lost, s.Stale = slices.DeleteFunc(s.Lost, read), slices.DeleteFunc(s.Stale, read)
}

// Unread is FENCED from when the holder finds that it lost a lease until it has
// read the state.
func (s *State) Unread() error {
	_, err := s.barred(nil, acquiring)
	return err
}

// unreadOf keeps a command about a lost lease from looking like a success.
func (s *State) unreadOf(named Resources) error {
	if !slices.ContainsFunc(s.Lost, func(d Duty) bool { return !d.Read && named.selects(d.Resources) }) {
		return nil
	}
	_, err := s.barred(named, acquiring)
	return err
}

// act is what a holder is about to do. More duties bar each than the one before.
type act int

const (
	acquiring act = iota
	// changing is a write that no guard compares with what the holder has seen.
	changing
	committing
)

// barred returns the duty that stands before an act on resources, and its refusal.
func (s *State) barred(resources Resources, next act) (Duty, error) {
	if len(s.Lost) > 0 {
		// Naming the loss that the request is about saves the reader a step.
		i := max(0, slices.IndexFunc(s.Lost, func(d Duty) bool { return d.Resources.Overlaps(resources...) }))
		d, others := s.Lost[i], Resources(nil)
		for _, other := range slices.Concat(s.Lost[:i], s.Lost[i+1:]) {
			others = others.With(other.Resources...)
		}
		var facts []string
		if len(d.Resources) > 1 {
			facts = append(facts, "That lease was on "+d.Resources.String()+".")
		}
		if len(others) > 0 {
			facts = append(facts, "You also lost "+others.String()+", whose state you must read too.")
		}
		d.Refusal.Reason = api.ReasonUnread
		return d, d.fenced(facts...)
	}
	for _, d := range s.Stale {
		switch {
		case d.Guessed && next != committing:
		case d.missed() && next != acquiring && d.Resources.Overlaps(resources...):
			return d, d.fenced("Another holder had it since you last looked.")
		case !d.missed() && resources.has(d.Resources[0]) && d.Read:
			return d, d.fenced()
		case !d.missed() && resources.has(d.Resources[0]):
			return d, d.fenced("A write was refused for this already, and you have not read it since.")
		}
	}
	return Duty{}, nil
}

func (d Duty) fenced(facts ...string) error {
	if d.Read {
		facts = append(facts, "A read counts only once you have seen it: look at the state in this reply, and decide in your next message.")
	}
	return api.Fenced(d.Refusal, facts...)
}

// allowed is barred for a command, whose refusal goes into the history too.
func (c *Command) allowed(resources Resources, next act) error {
	d, err := c.s.barred(resources, next)
	if own := c.overlapping(d.Resources); d.LeaseID == "" && len(own) > 0 {
		d.LeaseID = own[0].ID
	}
	attempt := api.Clip(cmp.Or(c.attempt, "a tool call"), api.MaxTextBytes)
	switch {
	case err == nil:
	case d.LeaseID != "":
		c.do(api.ReportRequest{LeaseID: d.LeaseID, Resource: d.Refusal.Resource, Type: api.EventFenced, Reason: d.Refusal.Reason, Detail: attempt})
	case d.missed():
		// With no lease to report under, the service records the refusal by making it.
		c.do(api.AcquireRequest{Resource: d.Refusal.Resource, Holder: c.Holder, Purpose: attempt, TTLMs: oneWriteTTL.Milliseconds(), IfLastToken: new(api.Token)})
	}
	return err
}
