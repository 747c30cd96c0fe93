package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// tenants loads one server with more and more, and times a lone client beside it.
func (sc *scale) tenants(ctx context.Context) error {
	s, err := sc.startAlone(ctx)
	if err != nil {
		return err
	}
	lone := load{clients: 1, prefix: "unrelated"}.on(s, leanClient)
	idle, err := interleave(ctx, sc.options, lone)
	if err != nil {
		return err
	}
	if err := sc.idleNamespaces(ctx, s); err != nil {
		return err
	}
	if _, err := leaseLeaves(ctx, s, sc.manyLeases()); err != nil {
		return err
	}
	waiters := 5000 / sc.shrink
	err = whileWaiting(ctx, s, waiters, func(n int) string { return fmt.Sprintf("%q", leaf(n/10)) }, func() error {
		loaded, err := interleave(ctx, sc.options, lone)
		if err == nil {
			measured, met := growth(loaded[0].p99, idle[0].p99, 3)
			sc.report(grouped("An unrelated cycle's p99, beside those, %d leases and %d waiters", sc.manyLeases(), waiters), measured, "at most 3×", met)
		}
		return err
	})
	if err != nil {
		return err
	}
	return sc.largeRequests(ctx, s, lone)
}

func (sc *scale) idleNamespaces(ctx context.Context, s *system) error {
	// With the default one, this is the limit. Redis pauses each for a second at first.
	namespaces := 1000/sc.shrink - 1
	var makers errgroup.Group
	makers.SetLimit(250)
	for n := range namespaces {
		makers.Go(func() error {
			return once(ctx, s, func(h *httpHolder) error {
				_, err := h.post(fmt.Sprint("/v1/acquire?namespace=team-", n), "held", `{"resource":"db","holder":"A","ttl_ms":3600000}`)
				return err
			})
		})
	}
	if err := makers.Wait(); err != nil {
		return err
	}
	var used [2]time.Duration
	for i, d := range []time.Duration{2 * time.Second, sc.duration} {
		err := sleep(ctx, d)
		if err == nil {
			used[i], err = s.cpu()
		}
		if err != nil {
			return err
		}
	}
	printRow(grouped("CPU with %d idle namespaces", namespaces+1), fmt.Sprintf("%.1f%% of a core", 100*float64(used[1]-used[0])/float64(sc.duration)), "", "")
	return nil
}

// whileWaiting runs do once count clients are waiting, each for its list of names.
func whileWaiting(ctx context.Context, s *system, count int, names func(n int) string, do func() error) error {
	waiting, hangUp := context.WithCancel(ctx)
	defer hangUp()
	for n := range count {
		h, err := newHTTPHolder(waiting, s, leanClient, fillers+n)
		if err != nil {
			return err
		}
		// One that is answered is missed by the count.
		go func() {
			_, _ = h.post("/v1/acquire", "held", `{"resources":[%s],"holder":%q,"wait_ms":600000}`, names(n), h.name)
		}()
	}
	if err := expectWaiters(ctx, s, count); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	if err := expectWaiters(ctx, s, count); err != nil {
		return err
	}
	hangUp()
	return expectWaiters(ctx, s, 0)
}

func expectWaiters(ctx context.Context, s *system, want int) error {
	return expectGauge(ctx, s, "leasefence_waiters", want)
}

// largeRequests times the lone client's slowest cycle beside the costliest requests.
func (sc *scale) largeRequests(ctx context.Context, s *system, lone trial) error {
	beside := func(what string, work func(context.Context) error) error {
		began := time.Now()
		f, err := lone.run(ctx, patience, work)
		if err == nil {
			printRow("Its slowest beside "+what, fmt.Sprintf("%s, over %s", brief(f.worst), brief(time.Since(began))), "", "")
		}
		return err
	}
	var paths []string
	for i := range 256 {
		paths = append(paths, fmt.Sprintf("%q", leaf(i)))
	}
	if err := beside("50 waiters for 256 names each", func(ctx context.Context) error {
		return whileWaiting(ctx, s, 50, func(int) string { return strings.Join(paths, ",") }, func() error { return sleep(ctx, sc.duration) })
	}); err != nil {
		return err
	}
	listings, err := interleave(ctx, sc.options, repeating(s, 1, func(h *httpHolder, _ int) step {
		return func() error {
			_, err := h.call(http.MethodGet, "/v1/leases?holder=newcomer", "", http.StatusOK)
			return err
		}
	}))
	if err != nil {
		return err
	}
	printRow("A listing of one holder's leases", brief(listings[0].p50), "", "")
	if err := beside(grouped("a revoke of %d leases", sc.manyLeases()), func(ctx context.Context) error {
		return once(ctx, s, func(h *httpHolder) error {
			_, err := h.call(http.MethodPost, "/v1/revoke", fmt.Sprintf(`{"resource":%q,"reason":"bench"}`, tree), http.StatusOK)
			return err
		})
	}); err != nil {
		return err
	}
	return expectHeld(ctx, s, 0)
}
