package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// team is servers on one Redis, and a client of each.
func team(t *testing.T, n int) (servers []*server, clients []*client.Client) {
	t.Helper()
	redis := testredis.Start(t)
	for range n {
		s := startServer(t, "--redis", redis.URL())
		servers, clients = append(servers, s), append(clients, newClient(t, testkit.Patience, s.addr))
	}
	return servers, clients
}

// forAnHour asks for the one resource, and waits as long as the service allows.
func forAnHour(holder string) api.AcquireRequest {
	return api.AcquireRequest{Resource: "db", Holder: holder, TTLMs: time.Hour.Milliseconds(), WaitMs: 2 * testkit.Patience.Milliseconds()}
}

func awaitWaiters(t *testing.T, service *client.Client, n int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(n, " waiters"), func() bool {
		state, _ := service.State(t.Context(), "db")
		return len(state.Waiters) == n
	})
}

func TestTwentyGoneWaitersDelayALiveOneByAtMostFiveSeconds(t *testing.T) {
	t.Parallel()
	for name, vanish := range map[string]func(theirs *server, hangUp func()){
		"they hang up":           func(_ *server, hangUp func()) { hangUp() },
		"their server is killed": func(theirs *server, _ func()) { theirs.kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers, clients := team(t, 2)
			held, err := clients[0].Acquire(t.Context(), forAnHour("first"))
			must(t, err)

			var gone, waiters sync.WaitGroup
			doomed, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			theirs := servers[1].client.Load()
			for i := range 20 {
				gone.Go(func() { _, _ = theirs.Acquire(doomed, forAnHour(fmt.Sprint("gone-", i))) })
			}
			awaitWaiters(t, clients[0], 20)
			var live api.Grant
			var refused error
			waiters.Go(func() { live, refused = clients[0].Acquire(t.Context(), forAnHour("live")) })
			awaitWaiters(t, clients[0], 21)

			vanish(servers[1], hangUp)
			gone.Wait()
			released, err := clients[0].Release(t.Context(), api.ReleaseRequest{LeaseID: held.LeaseID})
			must(t, err)
			waiters.Wait()
			must(t, refused)
			delay := live.GrantedAt.Sub(released.AsOf)
			t.Logf("by the store's clock the live waiter was granted %s after the release", delay)
			if delay > 5*time.Second {
				t.Error("that is more than 5s")
			}
		})
	}
}

func TestServersShareOneQueue(t *testing.T) {
	t.Parallel()
	_, clients := team(t, 3)
	held, err := clients[0].Acquire(t.Context(), forAnHour("first"))
	must(t, err)
	tokens := make([]api.Token, 12)
	var waiters sync.WaitGroup
	for i := range tokens {
		waiters.Go(func() {
			grant, err := clients[i%3].Acquire(t.Context(), forAnHour(fmt.Sprint("waiter-", i)))
			if err == nil {
				_, err = clients[(i+1)%3].Release(t.Context(), api.ReleaseRequest{LeaseID: grant.LeaseID})
			}
			if tokens[i] = grant.Token; err != nil {
				t.Error(err)
			}
		})
		awaitWaiters(t, clients[0], i+1)
	}
	_, err = clients[1].Release(t.Context(), api.ReleaseRequest{LeaseID: held.LeaseID})
	must(t, err)
	waiters.Wait()
	if !slices.IsSorted(tokens) {
		t.Fatalf("in order of arrival, the tokens were %d", tokens)
	}
}

func TestServersRecordOneExpirePerLapse(t *testing.T) {
	t.Parallel()
	_, clients := team(t, 3)
	const leases = 60
	for i := range leases {
		_, err := clients[i%3].Acquire(t.Context(), api.AcquireRequest{Resource: fmt.Sprint("r", i), Holder: "A", TTLMs: 100})
		must(t, err)
	}
	// Each server sweeps at the deadline of a lease that it granted, and so again
	// passes over the earlier ones.
	for i, service := range clients {
		_, err := service.Acquire(t.Context(), api.AcquireRequest{Resource: fmt.Sprint("last", i), Holder: "A", TTLMs: 800})
		must(t, err)
	}
	var expires map[api.Token]int
	testkit.Eventually(t, "every lease to lapse", func() bool {
		expires = map[api.Token]int{}
		for _, e := range allEvents(t, clients[0]) {
			if e.Type == api.EventExpire {
				expires[e.Token]++
			}
		}
		return len(expires) >= leases+len(clients)
	})
	for token, n := range expires {
		if n != 1 {
			t.Errorf("the lease with token %d has %d expire events", token, n)
		}
	}
}

func TestTheLapsesOfADeadServersLeasesAreRecordedOnceEach(t *testing.T) {
	t.Parallel()
	servers, clients := team(t, 3)
	const leases = 20
	var ids []string
	for i := range leases {
		grant, err := clients[0].Acquire(t.Context(), api.AcquireRequest{Resource: fmt.Sprint("r", i), Holder: "A", TTLMs: 1000})
		must(t, err)
		ids = append(ids, grant.LeaseID)
	}
	servers[0].kill()
	awaitLapses := func(want int) {
		t.Helper()
		var got lapses
		testkit.Eventually(t, "every lease to lapse", func() bool {
			got = countLapses(allEvents(t, clients[1]))
			return got.expires >= want
		})
		if got != (lapses{expires: want}) {
			t.Fatalf("got %+v, want %d expires", got, want)
		}
	}
	awaitLapses(leases)
	// A lease that resumes lapses anew.
	for i, id := range ids {
		_, err := clients[1+i%2].Renew(t.Context(), api.RenewRequest{LeaseID: id})
		must(t, err)
	}
	awaitLapses(2 * leases)
}

func TestLosingAServerLosesNoLeaseAndNoWait(t *testing.T) {
	t.Parallel()
	servers, clients := team(t, 3)
	addrs := []string{servers[0].addr, servers[1].addr, servers[2].addr}
	holder, rival := newClient(t, testkit.Patience, addrs...), newClient(t, testkit.Patience, addrs...)
	held, err := holder.Acquire(t.Context(), forAnHour("holder"))
	must(t, err)
	var next api.Grant
	waited := make(chan error, 1)
	go func() {
		var err error
		next, err = rival.Acquire(t.Context(), forAnHour("rival"))
		waited <- err
	}()

	for _, s := range servers[:2] {
		awaitWaiters(t, clients[2], 1)
		s.kill()
		renewed, err := holder.Renew(t.Context(), api.RenewRequest{LeaseID: held.LeaseID})
		if err != nil || renewed.Token != held.Token || renewed.Resumed {
			t.Fatalf("the renewal gave %+v, %v", renewed, err)
		}
		if _, err := clients[2].Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "other"}); !errors.Is(err, api.ErrHeld) {
			t.Fatalf("another holder got %v, want HELD", err)
		}
	}
	_, err = holder.Release(t.Context(), api.ReleaseRequest{LeaseID: held.LeaseID})
	must(t, err)
	if must(t, <-waited); next.Token <= held.Token {
		t.Fatalf("token %d came after %d", next.Token, held.Token)
	}
}

func TestTheCommandsPassOverDeadServers(t *testing.T) {
	t.Parallel()
	servers, clients := team(t, 3)
	var urls []string
	for _, s := range servers {
		urls = append(urls, "http://"+s.addr)
	}
	home := t.TempDir()
	run := func(args ...string) {
		t.Helper()
		cmd := leasefence(t, home, args...)
		cmd.Env = append(cmd.Env, "LEASEFENCE_HOLDER=A", "LEASEFENCE_URL="+strings.Join(urls, ","))
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("leasefence %s: %v\n%s", args[0], err, output)
		}
	}
	servers[0].kill()
	run("acquire", "db", "--ttl", "1h")
	servers[1].kill()
	run("renew")
	run("release")

	var happened []api.EventType
	for _, e := range allEvents(t, clients[2]) {
		happened = append(happened, e.Type)
	}
	if want := []api.EventType{api.EventGrant, api.EventRelease}; !slices.Equal(happened, want) {
		t.Fatalf("the history has %q, want %q", happened, want)
	}
}
