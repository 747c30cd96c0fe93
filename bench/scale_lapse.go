package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

func (sc *scale) lapse(ctx context.Context) error {
	const lead, limit = 300 * time.Millisecond, 5 * time.Minute
	s, err := sc.startAlone(ctx)
	if err != nil {
		return err
	}
	count := sc.manyLeases()
	deadline, spread, err := leaseUntilOneDeadline(ctx, s, count)
	if err != nil {
		return err
	}
	if time.Until(deadline) < lead {
		return fmt.Errorf("the machine slowed down, and renewing %d leases took until their deadline; run it again", count)
	}
	if err := sleep(ctx, time.Until(deadline)-lead); err != nil {
		return err
	}
	var took time.Duration
	probes, err := repeating(s, 4, singleRequests).run(ctx, limit, func(ctx context.Context) error {
		return poll(ctx, 100*time.Millisecond, limit, func() (bool, error) {
			lapses, err := scrape(ctx, s, "leasefence_lapses_total")
			took = time.Since(deadline)
			return err == nil && int(lapses[0]) >= count, err
		})
	})
	if err != nil {
		return err
	}
	sc.report(grouped("The worst request while %d leases lapse", count),
		fmt.Sprintf("%s (p99 %s; deadlines within %s, all lapsed after %s)", brief(probes.worst), brief(probes.p99), brief(spread), brief(took)),
		"at most 100 ms", probes.worst <= 100*time.Millisecond)

	return once(ctx, s, func(h *httpHolder) error {
		start := time.Now()
		_, err := h.acquire(tree, false)
		if err == nil {
			printRow("An acquire of their parent afterwards", brief(time.Since(start)), "", "")
		}
		return err
	})
}

// leaseUntilOneDeadline takes the leases first, since the time that this needs
// tells how far off a deadline must be for every renewal to come before it.
func leaseUntilOneDeadline(ctx context.Context, s *system, count int) (deadline time.Time, spread time.Duration, err error) {
	start := time.Now()
	leaseIDs, err := leaseLeaves(ctx, s, count)
	if err != nil {
		return deadline, 0, err
	}
	deadline = time.Now().Add(time.Since(start)*3/2 + 2*time.Second)
	progress("%s: renewing them to lapse at %s", s.name, deadline.Format(time.TimeOnly))
	late := make([]time.Duration, count)
	err = fill(ctx, s, count, func(h *httpHolder, i int) error {
		reply, err := h.post("/v1/renew", "held", `{"lease_id":%q,"ttl_ms":%d}`, leaseIDs[i], max(100, time.Until(deadline).Milliseconds()))
		late[i] = gjson.GetBytes(reply, "expires_at").Time().Sub(deadline)
		return err
	})
	return deadline, slices.Max(late) - slices.Min(late), err
}

// singleRequests acquires and releases by turns, so that each is timed alone.
func singleRequests(h *httpHolder, n int) step {
	f, held := &fence{resource: fmt.Sprint("probe/", n)}, false
	return func() error {
		if held = !held; !held {
			return h.release()
		}
		token, err := h.acquire(f.resource, false)
		if err != nil {
			return err
		}
		return f.raise(token)
	}
}
