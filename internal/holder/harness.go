package holder

import (
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// watchLife is how long a holder counts as being under a harness after a hook has
// fired, so that a harness which died does not hold back a script for good.
const watchLife = 2 * time.Hour

// Harness is what hooks have shown of the harness that a holder works under.
type Harness struct {
	// At is about when a hook last fired, and zero between two turns.
	At time.Time `json:"at,omitzero"`
	// Exact is true if the harness says when it sends a message to the model.
	Exact bool `json:"exact,omitzero"`
	// News waits for a hook that can speak to the model.
	News string `json:"news,omitzero"`
	// Status is the one last put in a summary.
	Status string `json:"status,omitzero"`
	// Message names the model's latest, where the harness has no event for one.
	Message string `json:"message,omitzero"`
	// Files are the protected ones that its tools have met in this turn.
	Files []File `json:"files,omitzero"`
}

func (h Harness) watching(now time.Time) bool { return !h.At.IsZero() && now.Sub(h.At) < watchLife }

// Moment is a point in a harness's loop.
type Moment int

// The moments.
const (
	// BeforeTool stands in for BeforeModel, until the harness has shown one.
	BeforeTool Moment = iota
	// BeforeModel is when all output so far goes back to the model.
	BeforeModel
	// TurnEnd is when the model has stopped.
	TurnEnd
)

// Reach notes a moment, and lets the reads count that the model has seen by then.
func (s *State) Reach(moment Moment, now time.Time) {
	h := &s.Harness
	if h.Exact = h.Exact || moment == BeforeModel; moment != BeforeTool || !h.Exact {
		s.shown()
	}
	if moment == TurnEnd {
		h.At, h.Files = time.Time{}, nil
	} else if now.Sub(h.At) > watchLife/8 {
		// Any finer, and every tool call would have to save the state.
		h.At = now
	}
}

// ReachMessage is Reach before a call that came in the named message. A message
// with no name counts as a new one.
func (s *State) ReachMessage(message string, now time.Time) {
	moment := BeforeModel
	if message != "" && message == s.Harness.Message {
		moment = BeforeTool
	}
	s.Harness.Message = message
	s.Reach(moment, now)
}

// Idle reports whether a hook has nothing to renew, refuse or tell.
func (s *State) Idle() bool {
	return len(s.Leases)+len(s.Requests)+len(s.Lost)+len(s.Stale) == 0 && s.Harness.News == ""
}

// Edit asks whether a harness's own tool may change a protected resource. It takes
// a lease if the holder has none. Nothing makes the edit atomic with the answer.
type Edit struct {
	Resource api.Resource
	// Files are those in it that would change.
	Files   Resources
	Purpose string
}

func (g Edit) pursue(c *Command) error {
	resources := Resources{g.Resource}
	c.attempt = g.Purpose
	if err := c.enter(resources); err != nil {
		return err
	}
	// A lease that is ready needs no lock, for which a hook has no time.
	if l, held := c.covering(g.Resource); held && l.Ready(c.Place) && !l.Shared {
		e := c.extend(l, api.RenewRequest{LeaseID: l.ID})
		if err := c.overheard(l, e.Err); err != nil {
			return err
		} else if e.Err == nil {
			c.Lease, c.Grant.Lease, c.Reused = l, e.Lease, true
			return c.allowed(append(resources, g.Files...), true)
		}
	}
	err := Acquire{Resources: resources, Purpose: g.Purpose, By: ByHook}.pursue(c)
	if errors.Is(err, api.ErrHeld) && !errors.Is(err, ErrBusy) {
		// Whatever the holder in the way does will be news to this one.
		c.s.meet(g.Resource, 0)
	}
	if err != nil {
		return err
	}
	return c.allowed(append(resources, g.Files...), true)
}

// Edited puts such an edit in the history, if the holder has a lease on it.
type Edited struct {
	Resource api.Resource
	Detail   string
}

func (g Edited) pursue(c *Command) error {
	if l, held := c.covering(g.Resource); held && !l.Parked && !l.Shared {
		c.report(l.ID, g.Resource, api.EventWrite, g.Detail)
	}
	return nil
}

// Glimpse notes that the model has read a file of a protected resource. Without
// it, a holder that reads, stalls and only then edits could not be told who came.
type Glimpse struct{ Resource api.Resource }

func (g Glimpse) pursue(c *Command) error {
	if _, known := c.s.since(g.Resource); known {
		return nil
	}
	e := c.do(Look{Resource: g.Resource})
	if e.Err != nil || slices.ContainsFunc(e.State.Leases, func(l api.Lease) bool { return l.State == api.StateHeld && l.Mode != api.ModeShared }) {
		// Work that is unknown, or still under way, has not been seen.
		e.State.LastToken = 0
	}
	c.s.meet(g.Resource, e.State.LastToken)
	return nil
}
