package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// handOver passes a lease from a client of one server to a waiter at another.
func handOver(t *testing.T, args ...string) {
	t.Helper()
	here := newClient(t, testkit.Patience, startServer(t, args...).addr)
	there := newClient(t, testkit.Patience, startServer(t, args...).addr)
	held, err := here.Acquire(t.Context(), forAnHour("first"))
	must(t, err)
	waited := make(chan error, 1)
	go func() {
		_, err := there.Acquire(t.Context(), forAnHour("second"))
		waited <- err
	}()
	awaitWaiters(t, here, 1)
	_, err = here.Release(t.Context(), api.ReleaseRequest{LeaseID: held.LeaseID})
	must(t, err)
	must(t, <-waited)
}

func TestTheDocumentedACLRulesAreEnough(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/redis.md")
	must(t, err)
	for _, rules := range []string{testredis.Rules, testredis.ClusterRules, testredis.SentinelRules} {
		if !strings.Contains(string(page), rules) {
			t.Errorf("docs/redis.md does not give the rules %s", rules)
		}
	}
	wantNone := func(t *testing.T, denied []string) {
		t.Helper()
		if denied = slices.DeleteFunc(denied, func(object string) bool { return object == "config|get" }); len(denied) > 0 {
			t.Errorf("Redis denied %q", denied)
		}
	}
	t.Run("sentinel", func(t *testing.T) {
		group := testredis.StartSentinel(t)
		handOver(t, replicated(group.URL(), 1)...)
		wantNone(t, group.Denied())
	})
	t.Run("cluster", func(t *testing.T) {
		cluster := testredis.StartCluster(t)
		handOver(t, replicated(cluster.URL(), 1)...)
		for _, node := range cluster.Nodes {
			wantNone(t, node.Denied())
		}
	})
}

func TestSentinelAndClusterOverTLS(t *testing.T) {
	t.Parallel()
	cert, key := testkit.Certificate(t)
	secure := func(port int) []string {
		return []string{"--tls-port", strconv.Itoa(port), "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert}
	}
	trusting := func(url string) []string {
		return []string{"--redis", url, "--redis-ca-file", cert, "--redis-cert-file", cert, "--redis-key-file", key}
	}
	t.Run("sentinel", func(t *testing.T) {
		primary, port := testkit.FreePort(t), testkit.FreePort(t)
		testredis.Start(t, secure(primary)...)
		path := filepath.Join(t.TempDir(), "sentinel.conf")
		settings := fmt.Sprintf("bind 127.0.0.1\nport 0\ntls-replication yes\nsentinel monitor leases 127.0.0.1 %d 1\n", primary)
		must(t, os.WriteFile(path, []byte(settings), 0o600))
		testkit.Start(t, exec.CommandContext(context.Background(), testredis.Program(t), append([]string{path, "--sentinel"}, secure(port)...)...))
		handOver(t, trusting(fmt.Sprintf("rediss+sentinel://127.0.0.1:%d?master_name=leases", port))...)
	})
	t.Run("cluster", func(t *testing.T) {
		port, bus := testkit.FreePort(t), strconv.Itoa(testkit.FreePort(t))
		node := testredis.Start(t, append(secure(port),
			"--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1")...)
		node.Do("cluster", "addslotsrange", 0, 16383)
		handOver(t, trusting(fmt.Sprint("rediss+cluster://127.0.0.1:", port))...)
	})
}
