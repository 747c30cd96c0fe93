package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// watchedEvents is how many events the watched resource has in any history.
const watched, watchedEvents = "docs/plan.md", 100

func (sc *scale) timeline(ctx context.Context) error {
	sc.stopAll()
	many, few := 1_000_000/sc.shrink, 10_000/sc.shrink
	var trials []trial
	for _, events := range []int{many, few} {
		s, err := sc.start(ctx)
		if err != nil {
			return err
		}
		if err := recordHistory(ctx, s, events); err != nil {
			return err
		}
		trials = append(trials, repeating(s, 1, readTimeline))
	}
	p50 := func(f figures) time.Duration { return f.p50 }
	return sc.compare(ctx, grouped("One resource's timeline, from %d against %d events", many, few), 2, p50, trials[0], trials[1])
}

// recordHistory runs cycles, of two events each, on the watched resource's siblings.
func recordHistory(ctx context.Context, s *system, events int) error {
	progress("%s: recording %d events", s.name, events)
	cycles := events / 2
	every := cycles / (watchedEvents / 2)
	fences, watchedFence := make([]fence, 16*fillers), &fence{resource: watched}
	for n := range fences {
		fences[n].resource = fmt.Sprintf("docs/page-%d.md", n)
	}
	return fill(ctx, s, cycles, func(h *httpHolder, i int) error {
		if i%every == 0 && i/every < watchedEvents/2 {
			return load{contended: true}.cycle(h, watchedFence)
		}
		return load{}.cycle(h, &fences[i%len(fences)])
	})
}

func readTimeline(h *httpHolder, _ int) step {
	path := fmt.Sprintf("/v1/events?resource=%s&limit=%d", watched, 2*watchedEvents)
	return func() error {
		reply, err := h.call(http.MethodGet, path, "", http.StatusOK)
		if got := gjson.GetBytes(reply, "events.#").Int(); err == nil && got != watchedEvents {
			return fmt.Errorf("the timeline has %d events, not %d", got, watchedEvents)
		}
		return err
	}
}
