package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxSteps bounds what one client does in one round.
const maxSteps = 20_000_000

// step is what one client repeats, and what is timed.
type step func() error

// trial is a load on a system.
type trial struct {
	system *system
	client string
	// connect returns a step for each client, on connections that close with ctx.
	connect func(context.Context) ([]step, error)
}

// interleave gives each trial's median over rounds in which they take turns.
func interleave(ctx context.Context, o *options, trials ...trial) ([]figures, error) {
	rounds := make([][]figures, len(trials))
	for round := range o.rounds {
		for turn := range trials {
			// The order moves on each round, so that none is always first.
			i := (turn + round) % len(trials)
			f, err := trials[i].run(ctx, o.duration, func(ctx context.Context) error { return sleep(ctx, o.duration) })
			if err != nil {
				return nil, fmt.Errorf("%s (%s): %w", trials[i].system.name, trials[i].client, err)
			}
			rounds[i] = append(rounds[i], f)
		}
	}
	return each(rounds, medians), nil
}

// round is the state that a trial's clients share.
type round struct {
	warm          sync.WaitGroup
	started, over atomic.Bool
	steps         atomic.Int64
}

// run measures the trial for as long as window runs, which is expected to take
// no more than length.
func (t trial) run(ctx context.Context, length time.Duration, window func(context.Context) error) (figures, error) {
	ctx, stop := context.WithTimeout(ctx, length+2*patience)
	defer stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	steps, err := t.connect(ctx)
	if err != nil {
		return figures{}, err
	}
	var r round
	var clients sync.WaitGroup
	latencies := make([][]time.Duration, len(steps))
	r.warm.Add(len(steps))
	for n, step := range steps {
		clients.Go(func() {
			var err error
			if latencies[n], err = r.repeat(step); err != nil {
				fail(err)
			}
		})
	}
	r.warm.Wait()

	cpuBefore, errBefore := t.system.cpu()
	start := time.Now()
	r.started.Store(true)
	err = window(ctx)
	r.over.Store(true)
	done, elapsed := r.steps.Load(), time.Since(start)
	cpuAfter, errAfter := t.system.cpu()
	if err = errors.Join(err, errBefore, errAfter); err != nil {
		fail(err)
	}
	clients.Wait()

	if err := context.Cause(ctx); err != nil {
		return figures{}, err
	}
	if done == 0 {
		return figures{}, fmt.Errorf("nothing finished in %s; raise -duration", elapsed)
	}
	return summarise(done, elapsed, cpuAfter-cpuBefore, slices.Concat(latencies...)), nil
}

// repeat also times the step that outlasts the round, since it may be the slowest.
func (r *round) repeat(step step) (latencies []time.Duration, err error) {
	err = step()
	r.warm.Done()
	for n := 0; err == nil && !r.over.Load(); n++ {
		if n == maxSteps {
			return nil, fmt.Errorf("a client reached the limit of %d steps", maxSteps)
		}
		start := time.Now()
		err = step()
		if r.started.Load() {
			latencies = append(latencies, time.Since(start))
			r.steps.Add(1)
		}
	}
	return latencies, err
}
