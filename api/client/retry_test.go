package client_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// lossyLink counts requests, and loses the replies to the first few.
type lossyLink struct{ sent, lose atomic.Int64 }

func (l *lossyLink) RoundTrip(r *http.Request) (*http.Response, error) {
	l.sent.Add(1)
	resp, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && l.lose.Add(-1) >= 0 {
		return nil, errors.Join(errors.New("the reply was lost"), resp.Body.Close())
	}
	return resp, err
}

func overLossyLink(s *testserver.Server) (*client.Client, *lossyLink) {
	link := new(lossyLink)
	return s.ClientWith(client.Config{HTTPClient: &http.Client{Transport: link}, RetryFor: testkit.Patience}), link
}

func TestALostGrantIsFetchedAgain(t *testing.T) {
	c, link := overLossyLink(testserver.Start(t))
	link.lose.Store(2)
	grant, err := c.Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "A", WaitMs: 60_000})
	if err != nil || link.sent.Load() != 3 {
		t.Fatalf("after %d requests: %v", link.sent.Load(), err)
	}
	page, err := c.Events(t.Context(), api.EventsQuery{})
	if err != nil || len(page.Events) != 1 || page.Events[0].Token != grant.Token {
		t.Fatalf("want the one grant %d on record, got %+v, %v", grant.Token, page.Events, err)
	}
}

func TestFencedAndHeldAreNeverRetried(t *testing.T) {
	c, link := overLossyLink(testserver.Start(t))
	grant, err := c.Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "A", TTLMs: 3_600_000})
	if err != nil {
		t.Fatal(err)
	}
	_, err = c.Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "B"})
	if held, _ := errors.AsType[*api.Error](err); !errors.Is(err, client.ErrHeld) || held.HeldBy[0].Holder != "A" || held.RetryAfter < 50*time.Minute {
		t.Errorf("got %#v, want HELD by A for about an hour", err)
	}
	_, err = c.Check(t.Context(), api.CheckRequest{Resource: "db", Token: grant.Token - 1})
	if fenced, _ := errors.AsType[*api.Error](err); !errors.Is(err, client.ErrFenced) || fenced.CurrentToken != grant.Token {
		t.Errorf("got %#v, want FENCED", err)
	}
	if sent := link.sent.Load(); sent != 3 {
		t.Errorf("sent %d requests for 3 calls", sent)
	}
}

func TestARevokeOfWhoeverHoldsIsNotRepeated(t *testing.T) {
	c, link := overLossyLink(testserver.Start(t))
	link.lose.Store(1)
	_, err := c.Revoke(t.Context(), api.RevokeRequest{Resource: "db", Reason: "stuck"})
	if !errors.Is(err, client.ErrUnavailable) || link.sent.Load() != 1 {
		t.Fatalf("after %d requests: %v", link.sent.Load(), err)
	}
}

func TestTheNextServerIsTriedAndThenKept(t *testing.T) {
	down, up, link := testserver.Start(t), testserver.Start(t), new(lossyLink)
	down.Stop()
	c := up.ClientWith(client.Config{URLs: []string{down.URL}, HTTPClient: &http.Client{Transport: link}})
	for range 2 {
		if _, err := c.State(t.Context(), "db"); err != nil {
			t.Fatal(err)
		}
	}
	if sent := link.sent.Load(); sent != 3 {
		t.Errorf("sent %d requests, want one that failed and two that did not", sent)
	}

	up.Stop()
	if _, err := c.State(t.Context(), "db"); !errors.Is(err, client.ErrUnavailable) {
		t.Errorf("with both down: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.State(ctx, "db"); !errors.Is(err, context.Canceled) || errors.Is(err, client.ErrUnavailable) {
		t.Errorf("when cancelled: %v", err)
	}
}

func TestFollowMissesNothingOverARestart(t *testing.T) {
	s := testserver.Start(t)
	c := s.ClientWith(client.Config{RetryFor: testkit.Patience})
	acquire := func(resource string) {
		if _, err := c.Acquire(t.Context(), api.AcquireRequest{Resource: resource, Holder: "A", TTLMs: 3_600_000}); err != nil {
			t.Fatal(err)
		}
	}
	acquire("old")
	acquire("a")
	got := ""
	for event, err := range c.Follow(t.Context(), api.EventsQuery{Tail: true, Limit: 1}) {
		if err != nil {
			t.Fatal(err)
		}
		if got += event.Resources[0]; got == "a" {
			s.Restart()
			acquire("b")
			acquire("c")
		} else if len(got) >= 3 {
			break
		}
	}
	if got != "abc" {
		t.Errorf("followed %q", got)
	}
}

func TestABadURLIsRefusedWithoutShowingIt(t *testing.T) {
	_, err := client.New(client.Config{URLs: []string{"user:secret@localhost"}})
	const want = "INVALID: url: the URL is not of the form http://HOST:PORT or https://HOST:PORT"
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}
