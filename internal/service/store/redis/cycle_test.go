package redis

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// spent returns Redis's running totals, by the names of the benchmark's metrics.
func spent(tb testing.TB, server *testredis.Server) map[string]float64 {
	info, totals := server.Client.Info(tb.Context(), "everything").Val(), map[string]float64{}
	for unit, pattern := range map[string]string{
		"commands":     `total_commands_processed:(\d+)`,
		"round-trips":  `total_writes_processed:(\d+)`,
		"log-B":        `aof_current_size:(\d+)`,
		"sent-B":       `total_net_input_bytes:(\d+)`,
		"received-B":   `total_net_output_bytes:(\d+)`,
		"reads":        `cmdstat_(?:hget|hmget|[xz]\w*range\w*):calls=(\d+)`,
		"writes":       `cmdstat_(?:hset|hdel|zadd|zrem|xadd):calls=(\d+)`,
		"script-us":    `cmdstat_(?:fcall|evalsha):calls=\d+,usec=(\d+)`,
		"redis-cpu-us": `used_cpu_(?:sys|user):(\d+)\.(\d{6})`,
	} {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(info, -1) {
			n, err := strconv.ParseFloat(strings.Join(match[1:], ""), 64)
			if err != nil {
				tb.Fatal(err)
			}
			totals[unit] += n
		}
	}
	return totals
}

// count starts a benchmark's measurement, and returns the function that reports it.
func count(b *testing.B, server *testredis.Server) (report func()) {
	before := spent(b, server)
	b.ReportAllocs()
	b.ResetTimer()
	return func() {
		b.StopTimer()
		for unit, total := range spent(b, server) {
			b.ReportMetric((total-before[unit])/float64(b.N), unit+"/op")
		}
	}
}

// BenchmarkCycle counts what an acquire and a release cost Redis and this process. Only
// the two figures in microseconds, and the size of the groups, depend on the machine.
func BenchmarkCycle(b *testing.B) {
	for _, clients := range []int{1, 64} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			server := testredis.Start(b, slices.Concat(testredis.Durable, []string{"--auto-aof-rewrite-percentage", "0"})...)
			opts := storetest.Options()
			opts.Policy.ClockFloor = true
			s := connect(b, Config{URL: server.URL(), Replicas: AutoReplicas, MaxSkew: testkit.Patience}, opts)
			defer count(b, server)()
			var all sync.WaitGroup
			for client := range clients {
				all.Go(func() {
					op := storetest.Acquire(fmt.Sprint("agent-", client), fmt.Sprint("many/", client))
					for i := client; i < b.N; i += clients {
						op.Secret = fmt.Sprintf("%026d", i)
						storetest.Do(b, s, &lease.Release{ID: storetest.ID(storetest.Do(b, s, op))})
					}
				})
			}
			all.Wait()
		})
	}
}

// BenchmarkHistory counts what it costs to read a page of a thousand events.
func BenchmarkHistory(b *testing.B) {
	server := testredis.Start(b)
	s := connect(b, Config{URL: server.URL()}, storetest.Options())
	const page = 1000
	storetest.Fill(b, s, "src", page, time.Hour)
	for name, op := range map[string]*lease.Events{
		"all":      {Limit: page},
		"resource": {Limit: page, Resource: storetest.Resources("src")[0]},
	} {
		b.Run(name, func(b *testing.B) {
			defer count(b, server)()
			for range b.N {
				if events := storetest.Do(b, s, op).Events; len(events) != page {
					b.Fatalf("the page has %d events", len(events))
				}
			}
		})
	}
}
