package main

import (
	"slices"
	"time"
)

// figures describes one round, or the medians of several.
type figures struct {
	perSecond       float64
	p50, p99, worst time.Duration
	// cpu is the server's, for one step.
	cpu time.Duration
}

func summarise(steps int64, elapsed, cpu time.Duration, latencies []time.Duration) figures {
	slices.Sort(latencies)
	return figures{
		perSecond: float64(steps) / elapsed.Seconds(),
		p50:       percentile(latencies, 50), p99: percentile(latencies, 99), worst: percentile(latencies, 100),
		cpu: cpu / time.Duration(steps),
	}
}

// percentile is by nearest rank.
func percentile(sorted []time.Duration, percent int) time.Duration {
	return sorted[(len(sorted)*percent+99)/100-1]
}

func median[T ~int64 | ~float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func medians(rounds []figures) figures {
	return figures{
		perSecond: median(each(rounds, func(f figures) float64 { return f.perSecond })),
		p50:       median(each(rounds, func(f figures) time.Duration { return f.p50 })),
		p99:       median(each(rounds, func(f figures) time.Duration { return f.p99 })),
		worst:     median(each(rounds, func(f figures) time.Duration { return f.worst })),
		cpu:       median(each(rounds, func(f figures) time.Duration { return f.cpu })),
	}
}

func each[A, B any](items []A, convert func(A) B) []B {
	converted := make([]B, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
