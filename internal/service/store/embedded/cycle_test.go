package embedded

import (
	"fmt"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
)

// BenchmarkCycle counts what an acquire and a release write.
func BenchmarkCycle(b *testing.B) {
	for _, clients := range []int{1, 64} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			opts := storetest.Options()
			opts.Policy.ClockFloor = true
			s, err := Open(b.TempDir(), opts)
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = s.Close() }()
			keys, bytes := written(b, s.db)
			var all sync.WaitGroup
			for client := range clients {
				all.Go(func() {
					op := storetest.Acquire(fmt.Sprint("agent-", client), fmt.Sprint("bench/", client))
					for range (b.N + client) / clients {
						storetest.Do(b, s, &lease.Release{ID: storetest.ID(storetest.Do(b, s, op))})
					}
				})
			}
			all.Wait()
			keysAfter, bytesAfter := written(b, s.db)
			b.ReportMetric((keysAfter-keys-1)/float64(b.N), "keys/op")
			b.ReportMetric((bytesAfter-bytes)/float64(b.N), "log-bytes/op")
		})
	}
}

// written learns the count of keys from the number that Pebble gives to one more.
func written(b *testing.B, db *pebble.DB) (keys, bytes float64) {
	batch := db.NewBatch()
	must(batch.Delete([]byte{0}, nil))
	if err := batch.Commit(pebble.Sync); err != nil {
		b.Fatal(err)
	}
	return float64(batch.SeqNum()), float64(db.Metrics().WAL.BytesWritten)
}
