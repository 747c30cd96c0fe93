//go:build unix

package pauses

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
)

const (
	workers = 5
	ttl     = 400 * time.Millisecond

	// shortRun is the default number of updates, which the places share equally.
	shortRun = 75
)

var places = []place{inGit, byGitPush, inSQL, inFile, behindGate, behindStatement}

func TestMain(m *testing.M) {
	if spec := os.Getenv(workerVariable); spec != "" {
		workUntilKilled(spec)
	}
	os.Exit(m.Run())
}

// TestGuardsLoseNoUpdate goes on until the resource itself has refused a write
// whose claim the service had accepted, since only that puts a guard to the test.
func TestGuardsLoseNoUpdate(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		got := run(t, p, true, workers, func(c counts) bool { return c.refusedByResource > 0 || c.lost > 0 })
		if got.lost > 0 {
			t.Errorf("%d acknowledged updates were lost", got.lost)
		}
	})
}

// TestLeaseAloneLosesUpdates shows that the test above can fail: run gives up on
// a loss that never comes.
func TestLeaseAloneLosesUpdates(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		// Without its guard, that place is the same as inGit.
		if p != byGitPush {
			run(t, p, false, workers, func(c counts) bool { return c.lost > 0 })
		}
	})
}

func TestGitPushWithNoRivalIsNeverRefused(t *testing.T) {
	t.Parallel()
	got := run(t, byGitPush, true, 1, func(c counts) bool { return c.pauses > 0 })
	if got.refusedByResource+got.refusedEarlier+got.failed+got.lost > 0 {
		t.Errorf("got %+v", got)
	}
}

func eachPlace(t *testing.T, test func(*testing.T, place)) {
	t.Parallel()
	for _, p := range places {
		t.Run(string(p), func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// run has the workers go on until enough updates are acknowledged and shown is true.
func run(t *testing.T, p place, guarded bool, size uint64, shown func(counts) bool) counts {
	updates := (int(setting(t, "LEASEFENCE_TEST_PAUSE_UPDATES", shortRun)) + len(places) - 1) / len(places)
	seed := setting(t, "LEASEFENCE_TEST_SEED", 1)
	t.Logf("LEASEFENCE_TEST_SEED=%d", seed)
	c := newCounter(t, p)
	book := &ledger{lost: map[string]bool{}}
	end := startCrew(t, c, book, guarded, size, seed)

	progress, progressAt := 0, time.Now()
	for {
		time.Sleep(ttl)
		now := book.audit(c.read)
		if now.acknowledged >= updates && shown(now) {
			break
		}
		if reached := min(now.acknowledged, updates); reached > progress {
			progress, progressAt = reached, time.Now()
		} else if time.Since(progressAt) > 3*testkit.Patience {
			t.Fatalf("gave up at %+v; failures: %q", now, book.someFailures())
		}
	}
	end()
	final := book.audit(c.read)
	t.Logf("%+v", final)
	for _, failure := range book.someFailures() {
		t.Logf("an update failed with: %s", failure)
	}
	return final
}

func setting(t *testing.T, name string, fallback uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}
