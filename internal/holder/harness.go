package holder

import (
	"time"
)

// watchLife is how long a holder counts as being under a harness after a hook has
// fired, so that a harness which died does not hold back a script for good.
const watchLife = 2 * time.Hour

// Harness is what hooks have shown of the harness that a holder works under.
type Harness struct {
	// Started is when its session first began.
	Started time.Time `json:"started,omitzero"`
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
// A harness with no event for BeforeModel gives that before each call, with the name
// of the message that the call came in. A message with no name counts as a new one.
func (s *State) Reach(moment Moment, message string, now time.Time) {
	h := &s.Harness
	if message != "" && message == h.Message {
		moment = BeforeTool
	}
	h.Message, h.Started = message, Earliest(h.Started, now)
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

// Idle reports whether a hook has nothing to renew, refuse or tell.
func (s *State) Idle() bool {
	return len(s.Leases)+len(s.Requests)+len(s.Lost)+len(s.Stale) == 0 && s.Harness.News == ""
}
