package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

// tree is the parent of all the live leases.
const tree = "tree"

func leaf(i int) string { return fmt.Sprintf("%s/file-%d.go", tree, i) }

func (sc *scale) manyLeases() int { return 100_000 / sc.shrink }

// holding returns a server with this many live leases, filled on first use.
func (sc *scale) holding(ctx context.Context, leases int) (*system, error) {
	if s := sc.filled[leases]; s != nil {
		return s, nil
	}
	s, err := sc.start(ctx)
	if err != nil {
		return nil, err
	}
	if sc.filled == nil {
		sc.filled = map[int]*system{}
	}
	sc.filled[leases] = s
	_, err = leaseLeaves(ctx, s, leases)
	return s, err
}

func leaseLeaves(ctx context.Context, s *system, count int) (leaseIDs []string, err error) {
	progress("%s: taking %d leases", s.name, count)
	leaseIDs = make([]string, count)
	fences := make([]fence, fillers)
	return leaseIDs, fill(ctx, s, count, func(h *httpHolder, i int) error {
		token, err := h.acquire(leaf(i), false)
		if err != nil {
			return err
		}
		f := &fences[i%fillers]
		leaseIDs[i], f.resource = h.leaseID, h.resource
		return f.raise(token)
	})
}

func (sc *scale) compareLeases(ctx context.Context, what string, on func(*system) trial) error {
	many, few := sc.manyLeases(), sc.manyLeases()/10
	large, err := sc.holding(ctx, many)
	if err != nil {
		return err
	}
	small, err := sc.holding(ctx, few)
	if err != nil {
		return err
	}
	return sc.compare(ctx, grouped("%s, at %d against %d leases", what, many, few), 1.2, timePerStep, on(large), on(small))
}

func cycling(prefix string) func(*system) trial {
	return func(s *system) trial { return load{clients: 16, prefix: prefix}.on(s, leanClient) }
}

func (sc *scale) cycle(ctx context.Context) error {
	return sc.compareLeases(ctx, "A cycle", cycling("apart"))
}

func (sc *scale) parent(ctx context.Context) error {
	if err := sc.compareLeases(ctx, "A cycle below their parent", cycling(tree)); err != nil {
		return err
	}
	return sc.compareLeases(ctx, "A refused acquire of their parent", func(s *system) trial {
		return repeating(s, 16, func(h *httpHolder, _ int) step {
			body := fmt.Sprintf(`{"resource":%q,"holder":"rival"}`, tree)
			return func() error {
				reply, err := h.call(http.MethodPost, "/v1/acquire", body, http.StatusConflict)
				if err == nil && gjson.GetBytes(reply, "code").Str != "HELD" {
					err = fmt.Errorf("the refusal is not HELD: %.500s", reply)
				}
				return err
			}
		})
	})
}

func (sc *scale) memory(ctx context.Context) error {
	idle, err := sc.start(ctx)
	if err != nil {
		return err
	}
	if err := sleep(ctx, 2*time.Second); err != nil {
		return err
	}
	status, err := idle.server().proc.NewStatus()
	if err != nil {
		return err
	}
	sc.report("Resident memory, idle", mebibytes(status.VmRSS), "under 40 MiB", status.VmRSS < 40<<20)

	full, err := sc.holding(ctx, sc.manyLeases())
	if err != nil {
		return err
	}
	if _, err := interleave(ctx, sc.options, cycling("apart")(full)); err != nil {
		return err
	}
	for _, p := range slices.Backward(full.processes) {
		if status, err = p.proc.NewStatus(); err != nil {
			return err
		}
		measured := fmt.Sprintf("%s at its peak, %s at the end", mebibytes(status.VmHWM), mebibytes(status.VmRSS))
		if p == full.server() {
			sc.report(grouped("Resident memory at %d leases", sc.manyLeases()), measured, "under 250 MiB", status.VmHWM < 250<<20)
		} else {
			printRow("Redis's own", measured, "", "")
		}
	}
	return nil
}

func (sc *scale) restart(ctx context.Context) error {
	s, err := sc.holding(ctx, sc.manyLeases())
	if err != nil {
		return err
	}
	f := &fence{resource: "restart"}
	cycle := func(h *httpHolder) error { return load{}.cycle(h, f) }
	if err := once(ctx, s, cycle); err != nil {
		return err
	}
	for killed, who := range []string{"the server", "the server and Redis"}[:len(s.processes)] {
		var worst time.Duration
		for range sc.rounds {
			start := time.Now()
			if err := killAndStart(ctx, s.processes[len(s.processes)-1-killed:]); err != nil {
				return err
			}
			if err := once(ctx, s, cycle); err != nil {
				return err
			}
			worst = max(worst, time.Since(start))
			if err := expectHeld(ctx, s, sc.manyLeases()); err != nil {
				return err
			}
		}
		sc.report(grouped("Restart after kill -9 of %s, at %d leases", who, sc.manyLeases()), brief(worst), "within 3 s", worst <= 3*time.Second)
	}
	return nil
}

func killAndStart(ctx context.Context, processes []*process) error {
	for _, p := range slices.Backward(processes) {
		p.stop(syscall.SIGKILL)
	}
	for _, p := range processes {
		if err := p.start(ctx); err != nil {
			return err
		}
	}
	return nil
}

func expectHeld(ctx context.Context, s *system, want int) error {
	return expectGauge(ctx, s, "leasefence_live_leases", want)
}

// expectGauge polls, since a gauge follows the store only every so often.
func expectGauge(ctx context.Context, s *system, gauge string, want int) error {
	var last string
	err := poll(ctx, 100*time.Millisecond, patience, func() (bool, error) {
		held, err := scrape(ctx, s, gauge+`{lease_namespace="default"}`)
		last = fmt.Sprint(held, err)
		return err == nil && int(held[0]) == want, nil
	})
	if err != nil {
		return fmt.Errorf("expected %s to be %d and last read %s: %w", gauge, want, last, err)
	}
	return nil
}
