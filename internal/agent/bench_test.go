package agent_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// BenchmarkCrowd reports a holder's commands beside 20,000 leases of others, held
// or lapsed, as a multiple of their time beside none.
func BenchmarkCrowd(b *testing.B) {
	var agents [2]*agent.Agent
	for i, others := range []int{0, 20_000} {
		server := testserver.Start(b)
		var workers sync.WaitGroup
		for worker := range 50 {
			workers.Go(func() {
				for n := worker; n < others; n += 50 {
					req := api.AcquireRequest{Resource: fmt.Sprint("other/", n), Holder: fmt.Sprint("other-", n), TTLMs: 1000 + int64(n%2)*3_599_000}
					if _, err := server.Client().Acquire(b.Context(), req); err != nil {
						b.Error(err)
					}
				}
			})
		}
		workers.Wait()
		server.Advance(time.Minute)
		a, err := agent.Open(agent.Options{Client: client.Config{URLs: []string{server.URL}}, Holder: "A", StateDir: b.TempDir(), Dir: b.TempDir()})
		if agents[i] = a; err != nil {
			b.Fatal(err)
		}
	}
	var times [2][]time.Duration
	for b.Loop() {
		for i, a := range agents {
			began := time.Now()
			_, acquired := a.Acquire(b.Context(), agent.AcquireRequest{Resources: []string{"docs"}})
			_, listed := a.Status(b.Context())
			_, read := a.State(b.Context(), "docs")
			_, released := a.Release(b.Context(), nil, "")
			if err := errors.Join(acquired, listed, read, released); err != nil {
				b.Fatal(err)
			}
			times[i] = append(times[i], time.Since(began))
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[len(times[i])/2].Seconds() * 1000 }
	b.ReportMetric(median(0), "alone-ms")
	b.ReportMetric(median(1)/median(0), "ratio")
}
