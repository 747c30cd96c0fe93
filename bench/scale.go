package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

type scenario struct {
	name string
	run  func(*scale, context.Context) error
}

// scenarios begins with those that share the servers with live leases.
var scenarios = []scenario{
	{"cycle", (*scale).cycle}, {"parent", (*scale).parent}, {"memory", (*scale).memory}, {"restart", (*scale).restart},
	{"handoff", (*scale).handOff}, {"lapse", (*scale).lapse}, {"timeline", (*scale).timeline},
	{"tenants", (*scale).tenants}, {"soak", (*scale).soak},
}

// scale runs scenarios on one store.
type scale struct {
	*options
	store   string
	running []*system
	// filled has the running servers with live leases, by how many.
	filled map[int]*system
}

// measureScale goes on after a scenario fails, since a whole run takes minutes.
func measureScale(ctx context.Context, o *options) (failures error) {
	for _, store := range o.stores.picked {
		printHeading("Scale: "+store, "What", "Measured", "Target", "Verdict")
		sc := &scale{options: o, store: store}
		for _, s := range scenarios {
			if !o.scenarios.has(s.name) || ctx.Err() != nil {
				continue
			}
			if err := s.run(sc, ctx); err != nil {
				printRow(s.name, "", "", "**failed**")
				failures = errors.Join(failures, fmt.Errorf("%s on %s: %w", s.name, store, err))
				sc.stopAll()
			}
		}
		sc.stopAll()
	}
	return cmp.Or(failures, context.Cause(ctx))
}

// start returns a server on an empty store, which runs until stopAll.
func (sc *scale) start(ctx context.Context) (*system, error) {
	s, err := startSystem(ctx, sc.options, sc.store, "--limits-leases", "200000")
	if err == nil {
		sc.running = append(sc.running, s)
	}
	return s, err
}

// startAlone first stops the other servers, whose background work would count.
func (sc *scale) startAlone(ctx context.Context) (*system, error) {
	sc.stopAll()
	return sc.start(ctx)
}

func (sc *scale) stopAll() {
	for _, s := range sc.running {
		s.stop()
	}
	sc.running, sc.filled = nil, nil
}

func (sc *scale) report(what, measured, target string, met bool) {
	if sc.shrink > 1 {
		printRow(what, measured, target, "none at this size")
		return
	}
	printRow(what, measured, target, verdict(met))
}

// compare reports whether the large trial's cost is within limit times the small one's.
func (sc *scale) compare(ctx context.Context, what string, limit float64, cost func(figures) time.Duration, large, small trial) error {
	results, err := interleave(ctx, sc.options, large, small)
	if err != nil {
		return err
	}
	measured, met := growth(cost(results[0]), cost(results[1]), limit)
	sc.report(what, measured, fmt.Sprintf("at most %g×", limit), met)
	return nil
}

func growth(large, small time.Duration, limit float64) (measured string, met bool) {
	times := float64(large) / float64(small)
	return fmt.Sprintf("%s against %s: %.2f×", brief(large), brief(small), times), times <= limit
}

func timePerStep(f figures) time.Duration { return time.Duration(float64(time.Second) / f.perSecond) }

// repeating is a trial in which each client repeats the step made for it.
func repeating(s *system, clients int, stepFor func(h *httpHolder, n int) step) trial {
	return trial{system: s, client: leanClient, connect: func(ctx context.Context) ([]step, error) {
		var steps []step
		for n := range clients {
			h, err := newHTTPHolder(ctx, s, leanClient, n)
			if err != nil {
				return nil, err
			}
			steps = append(steps, stepFor(h, n))
		}
		return steps, nil
	}}
}

// fillers is how many clients set a scenario up. Item i goes to client i%fillers.
const fillers = 64

// fill does each of count items once, with leases that outlast the run.
func fill(ctx context.Context, s *system, count int, do func(h *httpHolder, i int) error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	clients, ctx := errgroup.WithContext(ctx)
	for n := range min(fillers, count) {
		clients.Go(func() error {
			h, err := newHTTPHolder(ctx, s, leanClient, n)
			h.ttl = time.Hour
			for i := n; i < count && err == nil; i += fillers {
				err = do(h, i)
			}
			return err
		})
	}
	return clients.Wait()
}

// once runs do on a connection of its own.
func once(ctx context.Context, s *system, do func(*httpHolder) error) error {
	return fill(ctx, s, 1, func(h *httpHolder, _ int) error { return do(h) })
}

// scrape reads series from /metrics, each named with its labels.
func scrape(ctx context.Context, s *system, series ...string) (values []float64, err error) {
	err = once(ctx, s, func(h *httpHolder) error {
		page, err := h.call(http.MethodGet, "/metrics", "", http.StatusOK)
		if err == nil {
			values, err = seriesIn(string(page), series...)
		}
		return err
	})
	return values, err
}

func seriesIn(page string, series ...string) (values []float64, err error) {
	for _, name := range series {
		_, rest, _ := strings.Cut(page, "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, fmt.Errorf("/metrics has no value for %s", name)
		}
		values = append(values, value)
	}
	return values, nil
}
