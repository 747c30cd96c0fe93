package main

import (
	"context"
	"fmt"
	"time"
)

const soakSamples = 30

func (sc *scale) soak(ctx context.Context) error {
	s, err := sc.startAlone(ctx)
	if err != nil {
		return err
	}
	queue := &fence{resource: "queue"}
	work := repeating(s, 16, func(h *httpHolder, n int) step {
		own, taken := &fence{resource: fmt.Sprint("mix/", n)}, 0
		switch n % 4 {
		case 0:
			return func() error { return load{contended: true}.cycle(h, queue) }
		case 1:
			h.ttl = 5 * time.Second
			return func() error {
				taken++
				token, err := h.acquire(fmt.Sprintf("abandoned/%d/%d", n, taken), false)
				if err != nil {
					return err
				}
				return own.raise(token)
			}
		default:
			return func() error { return load{calls: 4}.cycle(h, own) }
		}
	})
	var memory, goroutines []float64
	_, err = work.run(ctx, sc.soakLength, func(ctx context.Context) error {
		start := time.Now()
		for n := range soakSamples {
			if err := sleep(ctx, sc.soakLength*time.Duration(n+1)/soakSamples-time.Since(start)); err != nil {
				return err
			}
			v, err := scrape(ctx, s, "process_resident_memory_bytes", "go_goroutines", "leasefence_grants_total")
			if err != nil {
				return err
			}
			memory, goroutines = append(memory, v[0]/(1<<20)), append(goroutines, v[1])
			progress("%s: after %s, %s, %.0f goroutines, %.0f grants", s.name, time.Since(start).Round(time.Second), mebibytes(uint64(v[0])), v[1], v[2])
		}
		return nil
	})
	if err != nil {
		return err
	}
	report := func(what string, samples []float64) {
		thirds, flat := trend(samples)
		sc.report(fmt.Sprintf("%s, in each third of a soak of %s", what, sc.soakLength),
			fmt.Sprintf("%.0f, %.0f, %.0f", thirds[0], thirds[1], thirds[2]), "the last within 10% of the middle", flat)
	}
	report("Resident MiB", memory)
	report("Goroutines", goroutines)
	return nil
}

// trend gives the median of each third of the samples.
func trend(samples []float64) (thirds [3]float64, flat bool) {
	for n := range thirds {
		thirds[n] = median(samples[len(samples)*n/3 : len(samples)*(n+1)/3])
	}
	return thirds, thirds[2] <= 1.1*thirds[1]
}
