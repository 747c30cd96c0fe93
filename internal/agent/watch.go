package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/leasefence/leasefence/api"
)

// maxBeatGap bounds how long a command outlives a revoke, however long its TTL.
const maxBeatGap = 5 * time.Second

// Watch heartbeats until ctx ends, which the caller sees to when the command
// does. It returns early, with the reason, if the command must be stopped: the
// lease is lost, or a whole TTL has passed by this clock with none confirmed.
func (r *Run) Watch(ctx context.Context) error {
	if len(r.run.Resources) == 0 {
		<-ctx.Done()
		return nil
	}
	for failing := false; ; {
		gap := min(cmp.Or(r.ttl/beatsPerTTL, maxBeatGap), maxBeatGap)
		pause := gap - since(r.confirmed)
		if failing {
			pause = min(gap/4, r.left())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		// After this process was itself stopped past the TTL, the service gets one
		// chance to say that nobody came.
		limit := r.left()
		if limit <= 0 && !failing {
			limit = time.Second
		}
		beat, cancel := context.WithTimeout(ctx, limit)
		err := r.beat(beat)
		cancel()
		switch failing = err != nil && ctx.Err() == nil; {
		case errors.Is(err, api.ErrFenced), errors.Is(err, api.ErrHeld):
			return err
		case failing && r.left() <= 0:
			return api.Errorf(api.CodeUnavailable, "no heartbeat was confirmed for the whole TTL of %s, so the lease may have gone. The last failure: %v", r.ttl, err)
		}
	}
}

// left is how long the leases surely last.
func (r *Run) left() time.Duration { return r.ttl - since(r.confirmed) }

// since also counts the time that the machine slept, as the service's clock does.
func since(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

// beat goes by resource and not by lease id, since the command may widen or
// release its lease, or be the first to learn that it is lost.
func (r *Run) beat(ctx context.Context) error {
	sent := time.Now()
	ttl, err := r.agent.heartbeat(ctx, r.run.Resources)
	if err := gravest([]error{err, r.lost()}); err != nil {
		return err
	}
	r.confirmed, r.ttl = sent, cmp.Or(ttl, r.ttl)
	return nil
}

func (r *Run) lost() error {
	rec, err := r.agent.load()
	for _, l := range rec.Lost {
		if l.Resources.Overlaps(r.run.Resources...) {
			return api.Fenced(l.Refusal)
		}
	}
	return err
}
