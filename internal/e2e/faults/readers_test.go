package faults

import (
	"maps"

	"github.com/anishathalye/porcupine"

	"github.com/leasefence/leasefence/api"
)

// readersGroup is the one whose leases may be shared.
const readersGroup = "readers"

// liveLeases are those of the group that have been seen held and may still be live.
type liveLeases map[api.Token]liveLease

type liveLease struct {
	holder  string
	shared  bool
	expires int64
}

type readersState struct {
	live  liveLeases
	clock int64
}

// readersSpec judges a group with many leases at once. No two rivals are ever held
// together, a lease that is not live never is again, and no reader writes.
func (m *model) readersSpec() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return readersState{live: liveLeases{}} },
		Step: func(before, input, _ any) (bool, any) {
			x, s := step{model: m, request: *input.(*request)}, before.(readersState)
			live := maps.Clone(s.live)
			return x.at >= s.clock && live.allow(&x), readersState{live, x.at}
		},
		Equal: func(a, b any) bool {
			return a.(readersState).clock == b.(readersState).clock && maps.Equal(a.(readersState).live, b.(readersState).live)
		},
	}
}

func (l liveLease) surelyHeld(x *step) bool {
	return l.expires > x.at && !x.mayHave(x.unanswered[release], l.holder)
}

func (live liveLeases) allow(x *step) bool {
	own, isLive := live[x.token]
	writes := x.verb == claim || x.verb == check
	switch {
	case x.code == api.CodeHeld:
		return !x.shared || !x.other.shared
	case x.code == api.CodeLapsed:
		return isLive && !x.shared && own.expires <= x.at
	case x.reason == api.ReasonReadOnly:
		return isLive && x.shared && writes
	case x.code == api.CodeFenced:
		delete(live, x.token)
		return !isLive || !own.surelyHeld(x)
	case x.code != "":
		return false
	case x.verb == release:
		delete(live, x.token)
		return true
	}
	return (isLive || x.verb == acquire) && (!x.shared || !writes) && live.hold(x)
}

// hold takes in that a lease is held now. A writer leaves no other lease live.
func (live liveLeases) hold(x *step) bool {
	for token, other := range live {
		if token == x.own.token || x.shared && other.shared {
			continue
		}
		if other.surelyHeld(x) {
			return false
		}
		if !x.shared {
			delete(live, token)
		}
	}
	live[x.own.token] = liveLease{x.holder, x.shared, x.own.expires}
	return x.own.shared == x.shared && x.own.expires > x.at
}
