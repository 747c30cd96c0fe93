package store_test

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
)

// TestStoresAgreeOnRandomOperations holds the Go and the Lua rules equal, and
// checks both against a naive account of who may hold what.
// LEASEFENCE_TEST_SEEDS runs more seeds.
func TestStoresAgreeOnRandomOperations(t *testing.T) {
	seeds, err := strconv.ParseUint(os.Getenv("LEASEFENCE_TEST_SEEDS"), 10, 32)
	if err != nil {
		seeds = 8
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { compareStores(t, seed) })
	}
}

func compareStores(t *testing.T, seed uint64) {
	g, opts := storetest.NewGenerator(seed)
	var host []string
	if seed%2 == 1 {
		// Without functions, the rules run as a script.
		host = []string{"--rename-command", "fcall", ""}
	}
	twins := []store.Store{openRedis(host...)(t, opts), openEmbedded(t, opts)}
	outcomes := map[lease.Outcome]int{}
	for step := range 2500 {
		if g.IntN(5) == 0 {
			g.PassTime()
		}
		req := g.Request()
		var results [2]lease.Result
		for i, s := range twins {
			var err error
			if results[i], err = s.Do(t.Context(), req); err != nil {
				t.Fatalf("step %d, %#v: %v", step, req.Op, err)
			}
		}
		if !cmp.Equal(results[0], results[1], cmpopts.EquateEmpty()) {
			t.Fatalf("step %d, %#v (-redis +embedded):\n%s", step, req.Op, cmp.Diff(results[0], results[1], cmpopts.EquateEmpty()))
		}
		if err := g.Record(req.Op, &results[0]); err != nil {
			t.Fatalf("step %d, %#v: %v", step, req.Op, err)
		}
		outcomes[results[0].Outcome]++
	}
	for outcome, least := range map[lease.Outcome]int{lease.Done: 20, lease.Waiting: 20, lease.Blocked: 20, lease.Fenced: 20, lease.Deadlock: 1} {
		if outcomes[outcome] < least {
			t.Errorf("the operations hardly tried %s: %v", outcome, outcomes)
		}
	}
}
