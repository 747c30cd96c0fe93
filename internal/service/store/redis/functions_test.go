package redis

import (
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// runsAs makes a cycle, which must be recorded once, and returns how the rules ran.
func runsAs(t *testing.T, s *Store, server *testredis.Server) string {
	t.Helper()
	granted := storetest.Do(t, s, storetest.Acquire("A", "db"))
	server.Do("config", "resetstat")
	released := storetest.Do(t, s, &lease.Release{ID: storetest.ID(granted)})
	if released.Outcome != lease.Done || released.Header.Events != granted.Header.Events+1 {
		t.Fatalf("the release was %s, with %d events after %d", released.Outcome, released.Header.Events, granted.Header.Events)
	}
	if strings.Contains(server.Client.Info(t.Context(), "commandstats").Val(), "cmdstat_eval") {
		return "script"
	}
	return "function"
}

func TestTheRulesRunAsAScriptWhileFunctionsAreOutOfReach(t *testing.T) {
	server := testredis.Start(t, strings.Fields("--user hosted on nopass ~* &* +@all")...)
	s := connect(t, Config{URL: "redis://hosted:x@" + server.Addr}, storetest.Options())
	want := func(when, how string) {
		t.Helper()
		if got := runsAs(t, s, server); got != how {
			t.Fatalf("%s the rules ran as a %s", when, got)
		}
	}
	want("at first", "function")

	server.Do("acl", "setuser", "hosted", "-fcall")
	want("without FCALL", "script")
	server.Do("acl", "setuser", "hosted", "+fcall", "-function")
	s.inspect(t.Context())
	want("with FCALL alone, and the library loaded,", "function")

	server.Do("function", "flush")
	want("after a flush", "script")
	s.inspect(t.Context())
	want("while it may not be loaded", "script")
	server.Do("acl", "setuser", "hosted", "+function")
	s.inspect(t.Context())
	want("once it may", "function")
}

func TestAHostWithoutFunctionsWorks(t *testing.T) {
	server := testredis.Start(t, "--rename-command", "fcall", "", "--rename-command", "function", "")
	if how := runsAs(t, connect(t, Config{URL: server.URL()}, storetest.Options()), server); how != "script" {
		t.Fatalf("the rules ran as a %s", how)
	}
}

func TestAnotherReleaseKeepsItsLibrary(t *testing.T) {
	server := testredis.Start(t)
	ours := rulesLibrary()
	server.Do("function", "load", strings.ReplaceAll(ours.source, ours.name, "leasefence_0"))
	connect(t, Config{URL: server.URL()}, storetest.Options())
	connect(t, Config{URL: server.URL()}, storetest.Options())
	for _, name := range []string{"leasefence_0", ours.name} {
		server.Do("fcall", name+"_probe", 0)
	}
}

func TestAClusterRunsTheLibrary(t *testing.T) {
	cluster := testredis.StartCluster(t)
	s := connect(t, Config{URL: cluster.URL()}, storetest.Options())
	primary := cluster.Primary("leasefence:{default}:records")
	testkit.Eventually(t, "a call of a function", func() bool {
		s.inspect(t.Context())
		return runsAs(t, s, primary) == "function"
	})
}
