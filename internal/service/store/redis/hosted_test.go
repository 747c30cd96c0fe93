package redis

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

func TestARestartIsToldFromABackupWhateverRedisForbids(t *testing.T) {
	for name, forbids := range map[string]string{"nothing": "+@all", "INFO and CONFIG": "+@all -info -config"} {
		t.Run(name, func(t *testing.T) {
			server := testredis.Start(t, slices.Concat(testredis.Durable, []string{"--repl-diskless-sync-delay", "0"},
				strings.Fields("--user hosted on nopass ~* &* "+forbids))...)
			opts, clock := onTheClock()
			cfg := Config{URL: "redis://hosted:x@" + server.Addr}
			s, other := connect(t, cfg, opts), connect(t, cfg, opts)
			a := storetest.Do(t, s, storetest.Acquire("A", "db"))
			sweepOnce(t, other)
			clock.Advance(2 * time.Minute)

			// A first replica, like redis-cli --rdb, changes the replication id.
			testredis.Start(t).Follow(server)
			server.Do("client", "kill", "user", "hosted")
			sweepOnce(t, s)
			sweepOnce(t, other)
			if r := storetest.Do(t, s, &lease.Renew{ID: storetest.ID(a)}); !r.Resumed {
				t.Fatalf("after a backup the renewal was %s %s", r.Outcome, r.Refusal.Reason)
			}

			clock.Advance(2 * time.Minute)
			restart(server)
			sweepOnce(t, s)
			wantReset(t, s, a)
			if b := storetest.Do(t, s, storetest.Acquire("B", "db")); b.Lease.Token <= a.Lease.Token {
				t.Fatalf("token %d came after %d", b.Lease.Token, a.Lease.Token)
			}
			if warned := strings.Contains(strings.Join(s.Describe().Warnings, " "), "does not allow INFO"); warned != (name != "nothing") {
				t.Errorf("the warnings are %q", s.Describe().Warnings)
			}
		})
	}
}

func TestNoScriptAsksForInfoOrConfig(t *testing.T) {
	if source := applyScript().source; strings.Contains(source, "'INFO'") || strings.Contains(source, "'CONFIG'") {
		t.Error("hosts forbid these in scripts, even where they allow them outside")
	}
}

func TestAVolatilePolicyEvictsOthersKeysAndNoneOfOurs(t *testing.T) {
	server := testredis.Start(t, "--maxmemory-policy", "volatile-lru")
	s := connect(t, Config{URL: server.URL()}, storetest.Options())
	a := storetest.Do(t, s, storetest.Acquire("A", "db"))
	server.Do("expire", "leasefence:{default}:records", 3600)
	storetest.Do(t, s, &lease.Sweep{})
	server.Do("set", "cached", "x", "ex", 3600)
	server.Do("config", "set", "maxmemory", "1")
	testkit.Eventually(t, "an eviction", func() bool { return server.Client.Exists(t.Context(), "cached").Val() == 0 })
	server.Do("config", "set", "maxmemory", "0")
	if r := storetest.Do(t, s, &lease.Renew{ID: storetest.ID(a)}); r.Outcome != lease.Done {
		t.Fatalf("the renewal was %s %s", r.Outcome, r.Refusal.Reason)
	}
}
