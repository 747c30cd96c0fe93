package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/timeline"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func init() {
	// await-lapse waits for the sweep that records a lapse which nobody has met.
	scriptCommands["await-lapse"] = func(ts *testscript.TestScript, _ bool, _ []string) {
		tb, c := scriptTest(ts), scriptServer(ts).Client()
		testkit.Eventually(tb, "a lapse", func() bool {
			page, err := c.Events(tb.Context(), api.EventsQuery{})
			return err == nil && slices.ContainsFunc(page.Events, func(e api.Event) bool { return e.Type == api.EventExpire })
		})
	}
	// pauses RESOURCE TTL N GAP takes N leases in turn, and releases each after a gap.
	scriptCommands["pauses"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ttl, err := time.ParseDuration(args[1])
		ts.Check(err)
		n, err := strconv.Atoi(args[2])
		ts.Check(err)
		gap, err := time.ParseDuration(args[3])
		ts.Check(err)
		s, ctx := scriptServer(ts), scriptTest(ts).Context()
		c := s.Client()
		for range n {
			grant, err := c.Acquire(ctx, api.AcquireRequest{Resource: args[0], Holder: "agent-A", TTLMs: ttl.Milliseconds()})
			ts.Check(err)
			s.Advance(gap)
			_, err = c.Release(ctx, api.ReleaseRequest{LeaseID: grant.LeaseID})
			ts.Check(err)
		}
	}
}

// lookCommand is the command line of someone in a checkout with nothing to guard.
func lookCommand(t *testing.T, s *testserver.Server, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "leasefence", append(args, "--url", s.URL, "--state-dir", t.TempDir())...)
	cmd.Dir = t.TempDir()
	if err := os.Mkdir(cmd.Dir+"/.git", 0o700); err != nil {
		t.Fatal(err)
	}
	return cmd
}

func TestAFollowedTimelineMissesAndRepeatsNothingAcrossARestart(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be interrupted")
	}
	s := testserver.Start(t)
	hourLease(t, s.URL, "db/one")
	text := testkit.Start(t, lookCommand(t, s, "timeline", "db", "--follow"))
	lines := testkit.Start(t, lookCommand(t, s, "timeline", "db", "--follow", "--json"))
	bothShow := func(resource string) {
		testkit.Eventually(t, resource+" to be printed", func() bool {
			return strings.Contains(text.Output(), resource) && strings.Contains(lines.Output(), resource)
		})
	}
	bothShow("db/one")
	hourLease(t, s.URL, "docs")
	hourLease(t, s.URL, "db/two")
	bothShow("db/two")
	s.Restart()
	hourLease(t, s.URL, "db/three")
	bothShow("db/three")

	for _, p := range []*testkit.Process{text, lines} {
		if err := p.Cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		if <-p.Exited(); !p.Cmd.ProcessState.Success() {
			t.Errorf("Ctrl-C ended it with %v", p.Cmd.ProcessState)
		}
	}
	var got []string
	for line := range strings.Lines(lines.Output()) {
		var entry timeline.Entry
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		got = append(got, fmt.Sprint(entry.Type, entry.Resources))
	}
	if diff := cmp.Diff([]string{"grant[db/one]", "grant[db/two]", "grant[db/three]"}, got); diff != "" {
		t.Error(diff)
	}
	if strings.Count(text.Output(), " grant ") != 3 {
		t.Errorf("want three grants in:\n%s", text.Output())
	}
}

func TestUsersControlCharactersArePrintedEscaped(t *testing.T) {
	const purpose = "a\x1b[2J\r\nb\x7f\u009b\u202e\U000e0041é"
	s := testserver.Start(t)
	if _, err := s.Client().Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "A", Purpose: purpose, TTLMs: 3_600_000}); err != nil {
		t.Fatal(err)
	}
	printed := func(args ...string) string {
		output, err := lookCommand(t, s, args...).CombinedOutput()
		if err != nil || strings.ContainsFunc(string(output), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Fatalf("%v printed %q (%v)", args, output, err)
		}
		return string(output)
	}
	if got := printed("timeline"); !strings.Contains(got, `a\x1b[2J\r\nb\x7f\u009b\u202e\U000e0041é`) {
		t.Errorf("the text is %q", got)
	}
	var result timelineRun
	err := json.Unmarshal([]byte(printed("timeline", "--json")), &result)
	if err != nil || !slices.ContainsFunc(result.Entries, func(e timeline.Entry) bool { return e.Detail == purpose }) {
		t.Errorf("the JSON decodes to %+v (%v)", result.Entries, err)
	}
}
