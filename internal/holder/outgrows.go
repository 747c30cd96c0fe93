package holder

import (
	"maps"
	"slices"
)

// Outgrows reports whether going back to an earlier state, as after a power cut, could
// let a stale write pass or hide a change from others. All else that would be forgotten
// costs a refusal, a message told twice, or the wait for a lease to lapse.
func (s *State) Outgrows(earlier *State) bool {
	for _, d := range slices.Concat(s.Lost, s.Stale) {
		kept := func(old MustRead) bool { return old.same(d) && (d.Read || !old.Read) && (d.Guessed || !old.Guessed) }
		if !slices.ContainsFunc(slices.Concat(earlier.Lost, earlier.Stale), kept) {
			return true
		}
	}
	// A lease that is forgotten cannot be found lost, and the rest keeps it from being released as unused.
	for _, l := range s.Leases {
		old := earlier.lease(l.ID)
		if old == nil || l.Ran != old.Ran || !old.Writing.Covers(l.Writing...) || !maps.Equal(l.Stamps, old.Stamps) {
			return true
		}
	}
	for _, k := range s.Requests {
		if k.Writing && slices.ContainsFunc(earlier.Requests, func(old Request) bool { return old.Key == k.Key && !old.Writing }) {
			return true
		}
	}
	// Work must not come to look younger.
	for key, shown := range s.Shown {
		if !shown.Refused.IsZero() && !shown.Refused.Equal(earlier.Shown[key].Refused) {
			return true
		}
	}
	return !s.Harness.Started.Equal(earlier.Harness.Started)
}
