package faults

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// hangAfter is when a request counts as hung. The service promises an answer in
// 3 s, and the rest is room for a busy machine.
const hangAfter = 20 * time.Second

// server is one `leasefence serve`, through all its restarts.
type server struct {
	t       *testing.T
	args    []string
	process *testkit.Process
	addr    string

	// client makes one attempt at this server alone. It is nil while the server
	// is down.
	client atomic.Pointer[client.Client]
	// grants counts those it made, and refusals the times it said UNAVAILABLE.
	grants, refusals atomic.Int64
}

// leasefence is a command that sees no settings or state but those in home.
func leasefence(t *testing.T, home string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(context.Background(), testkit.Binary(t), args...)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home}
	return cmd
}

func startServer(t *testing.T, args ...string) *server {
	t.Helper()
	s := &server{t: t, args: args, addr: fmt.Sprint("127.0.0.1:", testkit.FreePort(t))}
	s.launch()
	return s
}

func (s *server) launch() {
	s.t.Helper()
	s.process = testkit.Start(s.t, leasefence(s.t, s.t.TempDir(), slices.Concat([]string{"serve", "--listen", s.addr}, s.args)...))
	process := s.process
	s.t.Cleanup(func() {
		for _, secret := range append([]string{"lfl_"}, testredis.Passwords...) {
			if strings.Contains(process.Output(), secret) {
				s.t.Errorf("a server logged %q, which is a password or starts a lease id", secret)
			}
		}
	})
	testkit.Eventually(s.t, "the server to listen", func() bool {
		select {
		case <-s.process.Exited():
			s.t.Fatal("the server exited")
		default:
		}
		return strings.Contains(s.process.Output(), "msg=listening")
	})
	s.reachAt(s.addr)
}

func (s *server) reachAt(addr string) {
	s.client.Store(newClient(s.t, -1, addr))
}

// kill is kill -9.
func (s *server) kill() {
	s.client.Store(nil)
	s.process.Kill()
}

func newClient(t *testing.T, retryFor time.Duration, addrs ...string) *client.Client {
	t.Helper()
	transport := &http.Transport{MaxIdleConnsPerHost: 32}
	t.Cleanup(transport.CloseIdleConnections)
	cfg := client.Config{RetryFor: retryFor, Timeout: hangAfter, HTTPClient: &http.Client{Transport: onlyOnce{transport}}}
	for _, addr := range addrs {
		cfg.URLs = append(cfg.URLs, "http://"+addr)
	}
	c, err := client.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// onlyOnce keeps net/http from sending an acquire again by itself when a
// connection breaks, which would leave an attempt out of the history.
type onlyOnce struct{ next http.RoundTripper }

func (o onlyOnce) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.GetBody = nil
	return o.next.RoundTrip(r)
}

// link is a stretch of network that can lose replies.
type link struct {
	t *testing.T
	*toxiproxy.Proxy
}

func newLink(t *testing.T, upstream string) link {
	t.Helper()
	owner := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := link{t, toxiproxy.NewProxy(owner, upstream, "127.0.0.1:0", upstream)}
	if err := l.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Stop)
	return l
}

// dropReplies lets requests through and loses their replies while meanwhile
// runs. It then closes the connections.
func (l link) dropReplies(meanwhile func()) {
	l.t.Helper()
	const toxic = `{"name": "drop", "type": "timeout", "stream": "downstream", "attributes": {"timeout": 0}}`
	if _, err := l.Toxics.AddToxicJson(strings.NewReader(toxic)); err != nil {
		l.t.Fatal(err)
	}
	meanwhile()
	if err := l.Toxics.RemoveToxic(l.t.Context(), "drop"); err != nil {
		l.t.Fatal(err)
	}
}
