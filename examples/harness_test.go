package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
	"github.com/leasefence/leasefence/internal/testkit/testteam"
)

// stage is a team whose agents run one of the example harnesses.
type stage struct {
	*testteam.Team
	t       *testing.T
	command []string
}

func (s stage) start(m *testteam.Member) *peer {
	return startPeer(s.t, m.Command(s.command[0], s.command[1:]...))
}

func (s stage) leases() []api.Lease {
	list, err := s.Server.Client().Leases(s.t.Context(), api.LeasesQuery{})
	must(s.t, err)
	return list.Leases
}

func TestPythonHarness(t *testing.T) {
	t.Parallel()
	testHarness(t, testkit.Program(t, "Python example", "python3", "python3"), here(t, "python/harness.py"))
}

func TestTypeScriptHarness(t *testing.T) {
	t.Parallel()
	program, build := node(t, "TypeScript example"), t.TempDir()
	if output, err := exec.Command(here(t, "node_modules/.bin/tsc"), "--outDir", build).CombinedOutput(); err != nil {
		t.Fatalf("tsc: %v\n%s", err, output)
	}
	must(t, os.Rename(filepath.Join(build, "harness.js"), filepath.Join(build, "harness.mjs")))
	testHarness(t, program, filepath.Join(build, "harness.mjs"))
}

func testHarness(t *testing.T, command ...string) {
	for name, play := range map[string]func(stage){
		"the incident ends with the newer work intact": incident,
		"an approval is void if anyone came between":   approval,
		"a subprocess keeps the lease while it lives":  subprocess,
		"a refusal that is not FENCED is not Fenced":   refusals,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			play(stage{Team: testteam.New(t, testdb.SQLite(t)), t: t, command: command})
		})
	}
}

func incident(s stage) {
	s.PlayIncident(func(m *testteam.Member) testteam.Front { return s.start(m).Front })
}

func approval(s stage) {
	member, rival := s.Join("agent-A"), s.Join("agent-B")
	a, main, push := s.start(member), args{"resource": "git:main", "ttl_ms": 3_600_000}, args{"branch": "main"}
	before, tip := s.Remote.Branch("main"), member.Commit("x", "x", "Add x")
	a.OK("acquire", main)

	a.approve = func() string { return "no" }
	a.Refused("push_branch", push, "the user said no")
	a.approve = func() string {
		rival.Leasefence("acquire", "git:main")
		rival.Leasefence("release")
		return "yes"
	}
	a.Fenced("push_branch", push, "agent-B")
	a.Fenced("acquire", main)
	if s.Remote.Branch("main") != before {
		s.t.Fatal("a push went through without a standing approval")
	}

	a.OK("read_state", main)
	a.OK("acquire", main)
	a.approve = func() string {
		s.Server.Advance(3 * time.Hour)
		return "yes"
	}
	if a.OK("push_branch", push); s.Remote.Branch("main") != tip {
		s.t.Fatal("an approved push did not land")
	}
	must(s.t, a.stdin.Close())
	testkit.Eventually(s.t, "the release at the end", func() bool { return len(s.leases()) == 0 })
}

func subprocess(s stage) {
	const ttl = 600 * time.Millisecond
	member := s.Join("agent-A")
	a := s.start(member)
	held := func() bool { return s.leases()[0].State == api.StateHeld }
	waiting := func(flag string) args {
		return args{"argv": []string{"sh", "-c", `touch "$1.started"; until [ -e "$1" ]; do sleep 0.1; done; echo finished`, "sh", flag}}
	}
	started := func(flag string) {
		testkit.Eventually(s.t, "the subprocess", func() bool {
			_, err := os.Stat(filepath.Join(member.Dir, flag+".started"))
			return err == nil
		})
	}
	a.OK("acquire", args{"resource": "docs", "ttl_ms": ttl.Milliseconds()})
	a.send("shell", waiting("first"))
	started("first")
	for range 3 {
		s.Server.Advance(ttl)
		testkit.Eventually(s.t, "a heartbeat", held)
	}
	must(s.t, os.WriteFile(filepath.Join(member.Dir, "first"), nil, 0o600))
	if text, failed := a.result(); failed || !strings.Contains(text, "finished") {
		s.t.Fatalf("got %s", text)
	}
	s.Server.Advance(ttl)
	if time.Sleep(ttl); held() {
		s.t.Fatal("something renewed the lease while the model was silent")
	}

	a.send("shell", waiting("never"))
	started("never")
	_, err := s.Server.Client().Revoke(s.t.Context(), api.RevokeRequest{Resource: "docs", Reason: "stuck"})
	must(s.t, err)
	if text, failed := a.result(); !failed || !strings.HasPrefix(text, "FENCED") {
		s.t.Fatalf("got %s", text)
	}
}

func refusals(s stage) {
	a := s.start(s.Join("agent-A"))
	a.Refused("no_such_tool", nil, "INVALID")
	a.Refused("push_branch", nil, "INVALID", "missing")
	a.Refused("acquire", args{"resource": "../up"}, "INVALID", "..")
	a.Refused("shell", args{"argv": []string{"no-such-program"}}, "no-such-program")
	a.Refused("apply_migration", nil, "INVALID", "acquire")
	a.OK("acquire", args{"resource": "-été plan.md"})
	a.OK("lease_status", nil, "plan.md")
	a.OK("read_state", args{"resource": "-été plan.md"})
	s.Server.Stop()
	a.Refused("shell", args{"argv": []string{"true"}}, "UNAVAILABLE")
}
