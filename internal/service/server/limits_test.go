package server_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func TestASilentConnectionIsClosed(t *testing.T) {
	s := testserver.Start(t, func(cfg *server.Config) { cfg.ReadTimeout, cfg.IdleTimeout = time.Second, time.Second })
	for name, sent := range map[string]string{
		"before a request": "",
		"in the headers":   "GET /healthz HTTP/1.1\r\nHost: local",
		"after a request":  "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = conn.Close() }()
			fmt.Fprint(conn, sent)
			_ = conn.SetReadDeadline(time.Now().Add(testkit.Patience))
			if _, err := io.ReadAll(conn); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestTheLongestHoldEndsALeaseThatIsRenewed(t *testing.T) {
	s := testserver.Start(t, func(cfg *server.Config) { cfg.MaxHold = 90 * time.Minute })
	grant, err := s.Client().Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "A", TTLMs: time.Hour.Milliseconds()})
	if err != nil {
		t.Fatal(err)
	}
	renewLater := func() error {
		s.Advance(50 * time.Minute)
		_, err := s.Client().Renew(t.Context(), api.RenewRequest{LeaseID: grant.LeaseID})
		return err
	}
	if err := renewLater(); err != nil {
		t.Fatal(err)
	}
	err = renewLater()
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Reason != api.ReasonMaxHold {
		t.Fatalf("got %v, want FENCED for the longest hold", err)
	}
}

func TestTheHistoryIsTrimmedByCountAndByAge(t *testing.T) {
	s := testserver.Start(t, func(cfg *server.Config) { cfg.MaxEvents, cfg.Retention = 4, 10*time.Minute })
	service := s.Client()
	for i := range 10 {
		if _, err := service.Acquire(t.Context(), api.AcquireRequest{Resource: fmt.Sprint("r", i), Holder: "A", TTLMs: time.Hour.Milliseconds()}); err != nil {
			t.Fatal(err)
		}
	}
	awaitEvents := func(n int) {
		testkit.Eventually(t, fmt.Sprint("a history of ", n), func() bool {
			page, err := service.Events(t.Context(), api.EventsQuery{})
			return err == nil && len(page.Events) == n
		})
	}
	awaitEvents(4)
	s.Advance(11 * time.Minute)
	awaitEvents(0)
}
