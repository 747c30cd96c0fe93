package holder

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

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
// stopped past the TTL, the service gets one chance to say that nobody took over.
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
