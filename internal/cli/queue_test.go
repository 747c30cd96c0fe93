//go:build unix

package cli

import (
	"bufio"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func TestAWaitingAcquireShowsWhoIsAheadOnATerminal(t *testing.T) {
	s := testserver.Start(t)
	c, first := s.Client(), hourLease(t, s.URL, "db")
	s.Advance(10 * time.Minute)
	go func() {
		if grant, err := c.Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "B", WaitMs: 600_000}); err == nil {
			_, _ = c.Release(t.Context(), api.ReleaseRequest{LeaseID: grant.LeaseID})
		}
	}()
	testkit.Eventually(t, "B to be waiting", func() bool {
		state, err := c.State(t.Context(), "db")
		return err == nil && len(state.Waiters) == 1
	})

	cmd := exec.CommandContext(t.Context(), "leasefence", "acquire", "db", "--wait", "5m", "--holder", "C", "--url", s.URL, "--state-dir", t.TempDir())
	cmd.Dir = t.TempDir()
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = terminal.Close() }()
	screen := bufio.NewReader(terminal)
	var line string
	for !strings.Contains(line, "Waiting") {
		if line, err = screen.ReadString('\r'); err != nil {
			t.Fatal(err)
		}
	}
	if !regexp.MustCompile(`Waiting \S+ of 5m: A has held db for 1\dm\S* \(4\dm\S* left\); B has waited \S+\r$`).MatchString(line) {
		t.Errorf("the terminal shows %q", line)
	}
	if _, err := c.Release(t.Context(), api.ReleaseRequest{LeaseID: first.LeaseID}); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("once it was granted: %v", err)
	}
}
