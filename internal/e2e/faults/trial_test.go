package faults

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
)

// trial is one set-up under load, with one kind of fault.
type trial struct {
	*testing.T
	rand *rand.Rand
	// flags are given to every server.
	flags   []string
	servers []*server
	load    *load
}

// fault sets a trial up, and returns what strikes it once and lets it recover.
type fault struct {
	name  string
	setUp func(*trial) (strike func())
	// keepsStore is set if the store itself never restarts or fails over.
	keepsStore bool
}

// findings are what a trial showed.
type findings struct {
	tally
	lapses
	// fencedKeeper counts the refusals of a lease that was far from its deadline.
	fencedKeeper int
	verdict      porcupine.CheckResult
	why          string
}

func (f fault) run(t *testing.T, flags ...string) findings {
	seed := setting(t, "LEASEFENCE_TEST_SEED", 1)
	length := time.Duration(setting(t, "LEASEFENCE_TEST_FAULT_SECONDS", 0)) * time.Second
	t.Logf("LEASEFENCE_TEST_SEED=%d", seed)
	tr := &trial{T: t, rand: rand.New(rand.NewPCG(seed, 1<<32)), flags: flags}
	strike := f.setUp(tr)
	tr.load = startLoad(t, seed, tr.servers)
	tr.awaitGrants()
	strikes := 0
	for end := time.Now().Add(length); strikes == 0 || time.Now().Before(end) && !t.Failed(); strikes++ {
		tr.pause()
		strike()
		tr.awaitGrants()
	}
	history := tr.load.stop()

	recorded := allEvents(t, newClient(t, testkit.Patience, tr.servers[0].addr))
	found := findings{tally: count(history, recorded), lapses: countLapses(recorded)}
	found.verdict, found.why = linearizable(history, !f.keepsStore)
	var doubts int
	var slowest time.Duration
	for _, r := range history {
		if r.inDoubt() {
			doubts, slowest = doubts+1, max(slowest, r.answered-r.sent)
		} else if r.code != "" && strings.HasPrefix(r.group, keptGroup) {
			found.fencedKeeper++
		}
	}
	t.Logf("strikes=%d requests=%d unavailable=%d slowest=%s grants=%d repeats=%d falls=%d lost=%d expires=%d doubled=%d porcupine=%s",
		strikes, len(history), doubts, slowest.Round(100*time.Millisecond), found.grants, found.repeats, found.falls, found.lost,
		found.expires, found.doubled, found.verdict)
	return found
}

func (tr *trial) serve(n int, args ...string) {
	for range n {
		tr.servers = append(tr.servers, startServer(tr.T, slices.Concat(args, tr.flags)...))
	}
}

// pause lets the load run on, so that faults strike at different moments.
func (tr *trial) pause() {
	time.Sleep(time.Duration(300+tr.rand.IntN(400)) * time.Millisecond)
}

// awaitGrants waits until every server is granting leases.
func (tr *trial) awaitGrants() {
	tr.Helper()
	tr.awaitGrantsAt(tr.servers...)
}

func (tr *trial) awaitGrantsAt(servers ...*server) {
	tr.Helper()
	var goals []int64
	for _, s := range servers {
		goals = append(goals, s.grants.Load()+10)
	}
	for i, s := range servers {
		testkit.Eventually(tr, "every server to grant leases", func() bool { return s.grants.Load() >= goals[i] })
	}
}

// awaitRefusal waits until a server has itself answered UNAVAILABLE.
func (tr *trial) awaitRefusal(servers ...*server) {
	tr.Helper()
	total := func() (n int64) {
		for _, s := range servers {
			n += s.refusals.Load()
		}
		return n
	}
	before := total()
	testkit.Eventually(tr, "an answer of UNAVAILABLE", func() bool { return total() > before })
}

// withoutServers kills every server, so that none remembers a token afterwards.
func (tr *trial) withoutServers(meanwhile func()) {
	for _, s := range tr.servers {
		s.kill()
	}
	meanwhile()
	for _, s := range tr.servers {
		s.launch()
	}
}

func allEvents(t *testing.T, service *client.Client) (events []api.Event) {
	t.Helper()
	for page := (api.EventPage{More: true}); page.More; {
		var err error
		if page, err = service.Events(t.Context(), api.EventsQuery{After: page.Next, Limit: 1000}); err != nil {
			t.Fatal(err)
		}
		events = append(events, page.Events...)
	}
	return events
}
