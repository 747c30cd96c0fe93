package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

func TestAServerThatStartsBeforeRedisRefusesAndThenGrants(t *testing.T) {
	t.Parallel()
	redis := testredis.Start(t)
	redis.Process.Kill()
	s := startServer(t, "--redis", redis.URL())
	if _, err := s.client.Load().Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "early"}); !isRefusal(err) {
		t.Fatalf("got %v, want the server's UNAVAILABLE", err)
	}
	redis.Launch()
	_, err := newClient(t, testkit.Patience, s.addr).Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "A"})
	must(t, err)
}

func TestAWaiterIsToldWhenRedisStopsAnswering(t *testing.T) {
	t.Parallel()
	redis := testredis.Start(t)
	s := startServer(t, "--redis", redis.URL())
	service := newClient(t, testkit.Patience, s.addr)
	_, err := service.Acquire(t.Context(), forAnHour("first"))
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	waited := make(chan error, 1)
	go func() {
		_, err := s.client.Load().Acquire(ctx, forAnHour("second"))
		waited <- err
	}()
	awaitWaiters(t, service, 1)
	defer redis.Freeze()()
	if err := <-waited; !isRefusal(err) {
		t.Fatalf("got %v, want the server's UNAVAILABLE before the wait ran out", err)
	}
}

// The snapshot knows of no rival, and no server is left that does.
func TestALapsedLeaseDoesNotComeBackFromARedisSnapshot(t *testing.T) {
	t.Parallel()
	redis := testredis.Start(t)
	s := startServer(t, "--redis", redis.URL())
	service := newClient(t, testkit.Patience, s.addr)
	old, err := service.Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "A", TTLMs: 500})
	must(t, err)
	redis.Do("save")
	rival, err := service.Acquire(t.Context(), forAnHour("B"))
	must(t, err)

	s.kill()
	redis.Process.Kill()
	redis.Launch()
	s.launch()
	_, err = service.Renew(t.Context(), api.RenewRequest{LeaseID: old.LeaseID})
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.CodeFenced || e.Reason != api.ReasonReset {
		t.Fatalf("got %v, want FENCED as reset", err)
	}
	next, err := service.Acquire(t.Context(), forAnHour("C"))
	if must(t, err); next.Token <= rival.Token {
		t.Fatalf("token %d came after %d", next.Token, rival.Token)
	}
}

// These are the steps in docs/redis.md, with no clock to help.
func TestMovingToRedisKeepsTokensRising(t *testing.T) {
	t.Parallel()
	embedded := startServer(t, "--data", t.TempDir(), "--tokens-clock-floor=false")
	before := newClient(t, testkit.Patience, embedded.addr)
	held, err := before.Acquire(t.Context(), forAnHour("A"))
	must(t, err)
	last, err := before.Acquire(t.Context(), api.AcquireRequest{Resource: "other", Holder: "A", TTLMs: time.Hour.Milliseconds()})
	must(t, err)
	state, err := before.State(t.Context(), "x")
	must(t, err)
	embedded.kill()

	after := newClient(t, testkit.Patience, startServer(t, "--redis", testredis.Start(t).URL(), "--tokens-clock-floor=false").addr)
	_, err = after.Floor(t.Context(), state.HighestToken)
	must(t, err)
	if _, err := after.Renew(t.Context(), api.RenewRequest{LeaseID: held.LeaseID}); !errors.Is(err, api.ErrFenced) {
		t.Errorf("a lease from the embedded store got %v, want FENCED", err)
	}
	next, err := after.Acquire(t.Context(), forAnHour("B"))
	if must(t, err); next.Token <= last.Token {
		t.Fatalf("token %d came after %d", next.Token, last.Token)
	}
}
