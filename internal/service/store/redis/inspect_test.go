package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// connect returns a store that is ready, and tolerates any skew unless told.
func connect(t testing.TB, cfg Config, opts store.Options) *Store {
	t.Helper()
	if cfg.MaxSkew == 0 {
		cfg.MaxSkew = testkit.Patience
	}
	s, err := Open(t.Context(), cfg, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	testkit.Eventually(t, "the store to be ready", func() bool { return s.Ready(t.Context()) == nil })
	return s
}

func attempt(s *Store, op lease.Op) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_, err := s.Do(ctx, store.Request{Namespace: api.DefaultNamespace, Op: op})
	return err
}

func wantError(t *testing.T, err error, piece string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), piece) || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v, want an error about %s, without the password", err, piece)
	}
}

func TestWeakPersistenceIsNamedWithItsRemedy(t *testing.T) {
	for want, args := range map[string][]string{
		"":                       testredis.Durable,
		"set `appendonly yes`":   nil,
		"`appendfsync everysec`": {"--appendonly", "yes"},
		"does not allow CONFIG":  {"--appendonly", "yes", "--rename-command", "CONFIG", ""},
	} {
		s := connect(t, Config{URL: testredis.Start(t, args...).URL()}, storetest.Options())
		storetest.Do(t, s, storetest.Acquire("A", "db"))
		if got := strings.Join(s.Describe().Warnings, "\n"); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("with %q the warnings are %q", args, got)
		}
	}
}

func TestAnEvictionPolicyIsRefusedEvenWithoutConfig(t *testing.T) {
	server := testredis.Start(t, "--maxmemory-policy", "allkeys-lfu", "--rename-command", "CONFIG", "")
	_, err := Open(t.Context(), Config{URL: server.URL()}, storetest.Options())
	wantError(t, err, "set `maxmemory-policy noeviction`")
}

func TestAnEvictionPolicySetLaterStopsGrants(t *testing.T) {
	server := testredis.Start(t)
	s := connect(t, Config{URL: server.URL()}, storetest.Options())
	server.Do("config", "set", "maxmemory-policy", "allkeys-lru")
	testkit.Eventually(t, "the policy to be noticed", func() bool { return s.Ready(t.Context()) != nil })
	wantError(t, attempt(s, storetest.Acquire("A", "db")), "allkeys-lru")
	server.Do("config", "set", "maxmemory-policy", "noeviction")
	testkit.Eventually(t, "grants to go on", func() bool { return attempt(s, storetest.Acquire("A", "db")) == nil })
}

func TestTheStoreWaitsForARedisThatIsNotUpYet(t *testing.T) {
	server := testredis.Start(t)
	server.Process.Kill()
	s, err := Open(t.Context(), Config{URL: server.URL(), MaxSkew: testkit.Patience}, storetest.Options())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Close() }()
	wantError(t, attempt(s, storetest.Acquire("A", "db")), "waiting for Redis")
	server.Launch()
	testkit.Eventually(t, "a grant", func() bool { return attempt(s, storetest.Acquire("A", "db")) == nil })
}

func TestAFullRedisGrantsNothingAndStillFrees(t *testing.T) {
	server := testredis.Start(t)
	s := connect(t, Config{URL: server.URL()}, storetest.Options())
	a := storetest.Do(t, s, storetest.Acquire("A", "a"))
	server.Do("config", "set", "maxmemory", "1")
	wantError(t, attempt(s, storetest.Acquire("B", "b")), "OOM")
	wantError(t, s.Ready(t.Context()), "OOM")
	storetest.Do(t, s, &lease.Release{ID: storetest.ID(a)})
	if r := storetest.Do(t, s, &lease.List{Limit: 10}); len(r.Leases) != 0 || r.Header.Counter != a.Lease.Token {
		t.Fatalf("got %+v", r)
	}
}

func TestASlowRedisIsAnErrorAndNotAHang(t *testing.T) {
	server := testredis.Start(t)
	s := connect(t, Config{URL: server.URL()}, storetest.Options())
	storetest.Do(t, s, &lease.Sweep{})
	server.Do("client", "pause", time.Hour.Milliseconds(), "write")
	if err := attempt(s, storetest.Acquire("A", "db")); err == nil {
		t.Fatal("a paused Redis granted a lease")
	}
	server.Do("client", "unpause")
	testkit.Eventually(t, "a grant", func() bool { return attempt(s, storetest.Acquire("A", "other")) == nil })
}

// The rules are those that docs/redis.md gives.
func TestAnACLUserNeedsOnlyTheDocumentedRules(t *testing.T) {
	const rules = "~leasefence:* &leasefence:* -@all +@connection +@read +@write +@scripting +@pubsub -@dangerous +info +time +wait"
	server := testredis.Start(t)
	setUser := []any{"acl", "setuser", "leasefence", "on", ">hunter2"}
	for rule := range strings.FieldsSeq(rules) {
		setUser = append(setUser, rule)
	}
	server.Do(setUser...)
	opts, clock := storetest.FixtureOptions()
	s := connect(t, Config{URL: "redis://leasefence:hunter2@" + server.Addr}, opts)
	storetest.WriteFixture(t, s, clock)
	storetest.Do(t, s, &lease.State{Resource: storetest.Resources("db")[0]})
	storetest.OutliveRetention(t, s, clock)
	if denied := fmt.Sprint(server.Do("acl", "log")); strings.Count(denied, "object") != strings.Count(denied, "config|get") {
		t.Errorf("Redis denied more than CONFIG GET: %s", denied)
	}

	_, err := Open(t.Context(), Config{URL: "redis://leasefence:hunter2x@" + server.Addr}, opts)
	wantError(t, err, "WRONGPASS")
	server.Do("acl", "setuser", "leasefence", "-xadd")
	wantError(t, s.Ready(t.Context()), "does not allow XADD")
}

func TestTLSWithAClientCertificate(t *testing.T) {
	cert, key := testkit.Certificate(t)
	port := strconv.Itoa(testkit.FreePort(t))
	testredis.Start(t, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert, "--requirepass", "hunter2")
	cfg := Config{URL: "rediss://:hunter2@127.0.0.1:" + port, CAFile: cert, CertFile: cert, KeyFile: key}
	storetest.Do(t, connect(t, cfg, storetest.Options()), storetest.Acquire("A", "db"))

	cfg.CAFile, _ = testkit.Certificate(t)
	_, err := Open(t.Context(), cfg, storetest.Options())
	wantError(t, err, "certificate")
}

func TestABadURLNamesTheCauseButNotThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"localhost:6379":                           "not of the form",
		"redis://:hunter2/%@127.0.0.1:1":           "percent-encode",
		"http://:hunter2@127.0.0.1:1":              "scheme",
		"redis+ring://:hunter2@127.0.0.1:1":        `"+ring"`,
		"redis+sentinel://:hunter2@127.0.0.1:1":    "master_name",
		"redis://:hunter2@127.0.0.1:1?pool_siez=2": "pool_siez",
	} {
		_, err := Open(t.Context(), Config{URL: url}, storetest.Options())
		wantError(t, err, want)
	}
}
