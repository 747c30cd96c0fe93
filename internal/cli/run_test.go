//go:build unix

package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// runRig runs whole processes against a real service, over a link that can fail.
type runRig struct {
	*testing.T
	server *testserver.Server
	dir    string
	env    []string
	// failing is how many renewals the link drops next.
	failing atomic.Int64
}

func newRunRig(t *testing.T) *runRig {
	t.Parallel()
	r := &runRig{T: t, server: testserver.Start(t), dir: t.TempDir()}
	target, err := url.Parse(r.server.URL)
	r.ok(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	link := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/v1/renew" {
			if r.failing.Add(-1) >= 0 {
				panic(http.ErrAbortHandler)
			}
			r.failing.Add(1)
		}
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(link.Close)
	r.ok(os.WriteFile(filepath.Join(r.dir, ".leasefence.yaml"), nil, 0o644))
	r.env = append(os.Environ(), "LEASEFENCE_URL="+link.URL, "LEASEFENCE_HOLDER=A", "LEASEFENCE_STATE_DIR="+t.TempDir())
	return r
}

func (r *runRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *runRig) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

// start runs a script under a lease on "job", and waits until it prints "ready".
func (r *runRig) start(ttl, script string) *testkit.Process {
	p := testkit.Start(r, r.command("leasefence", "run", "job", "--ttl", ttl, "--", "sh", "-c", script))
	testkit.Eventually(r, "the command to start", func() bool { return strings.Contains(p.Output(), "ready") })
	return p
}

func (r *runRig) exits(p *testkit.Process, code int, output string) {
	r.Helper()
	select {
	case <-p.Exited():
	case <-time.After(testkit.Patience):
		r.Fatal("run did not end")
	}
	if got := p.Cmd.ProcessState.ExitCode(); got != code || !strings.Contains(p.Output(), output) {
		r.Fatalf("exit code %d, want %d and %q", got, code, output)
	}
}

func (r *runRig) job() api.State {
	state, err := r.server.Client().State(r.Context(), "job")
	r.ok(err)
	return state
}

// witness makes a pipe for a script to open. The returned wait ends when every
// process that has it open is gone.
func (r *runRig) witness() (wait func()) {
	path := filepath.Join(r.dir, "witness")
	r.ok(syscall.Mkfifo(path, 0o600))
	var closed atomic.Bool
	go func() {
		_, err := os.ReadFile(path)
		closed.Store(err == nil)
	}()
	return func() { testkit.Eventually(r, "the command's processes to end", closed.Load) }
}

const (
	// untilStop ends by itself once the test's folder is gone.
	untilStop = `echo ready; while [ -e .leasefence.yaml ] && [ ! -e stop ]; do sleep 0.1; done`
	// stubborn leaves a second process that ignores SIGTERM.
	stubborn = `exec 3>witness; (trap "" TERM; ` + untilStop + `) & wait`
)

func TestRunEndsTheWholeProcessGroupWhenFenced(t *testing.T) {
	r := newRunRig(t)
	gone := r.witness()
	p := r.start("1h", stubborn)
	testkit.Eventually(t, "B's grant", func() bool {
		r.server.Advance(2 * time.Hour)
		_, err := r.server.Client().Acquire(t.Context(), api.AcquireRequest{Resource: "job", Holder: "B"})
		return err == nil
	})
	r.exits(p, 77, "FENCED: you no longer own")
	gone()
}

func TestRunThatFailsUnderALostLeaseIsFenced(t *testing.T) {
	r := newRunRig(t)
	p := r.start("1h", untilStop+"; exit 1")
	// With no heartbeat getting through, only the release can tell.
	r.failing.Store(1 << 40)
	_, err := r.server.Client().Revoke(t.Context(), api.RevokeRequest{Resource: "job", Reason: "a test"})
	r.ok(errors.Join(err, os.WriteFile(filepath.Join(r.dir, "stop"), nil, 0o644)))
	r.exits(p, 77, "revoked by an operator")
}

func TestRunRidesOutAShortOutageAndKeepsItsLeaseAlive(t *testing.T) {
	r := newRunRig(t)
	p := r.start("1h", untilStop)
	// That is more failures than one call of the client retries.
	r.failing.Store(12)
	testkit.Eventually(t, "the outage to begin", func() bool { return r.failing.Load() < 12 })
	r.server.Advance(2 * time.Hour)
	testkit.Eventually(t, "a heartbeat after the outage", func() bool { return r.job().Leases[0].State == api.StateHeld })
	r.ok(os.WriteFile(filepath.Join(r.dir, "stop"), nil, 0o644))
	r.exits(p, 0, "")
	if leases := r.job().Leases; len(leases) != 0 {
		t.Errorf("not released: %+v", leases)
	}
}

func TestRunStopsByItsOwnClockInALongOutage(t *testing.T) {
	r := newRunRig(t)
	gone := r.witness()
	p := r.start("6s", stubborn)
	r.failing.Store(1 << 40)
	r.exits(p, 69, "the lease may have gone")
	if gone(); strings.Contains(p.Output(), "FENCED") {
		t.Error("an outage was called FENCED")
	}
}

func TestRunPassesOnSignals(t *testing.T) {
	r := newRunRig(t)
	p := r.start("1h", `trap "echo got USR1" USR1; trap "exit 7" TERM; `+untilStop)
	r.ok(p.Cmd.Process.Signal(syscall.SIGUSR1))
	testkit.Eventually(t, "the trap", func() bool { return strings.Contains(p.Output(), "got USR1") })

	waiter := testkit.Start(t, r.command("leasefence", "run", "job", "--fresh", "--wait", "10m", "--", "true"))
	testkit.Eventually(t, "a waiter", func() bool { return len(r.job().Waiters) == 1 })
	r.ok(waiter.Cmd.Process.Signal(syscall.SIGTERM))
	r.exits(waiter, 143, "")

	r.ok(p.Cmd.Process.Signal(syscall.SIGTERM))
	r.exits(p, 7, "")
}

func TestRunSharesTheTerminalWithItsCommand(t *testing.T) {
	r := newRunRig(t)
	shell := r.command(testkit.Program(t, "terminal", "bash", "bash"), "--norc", "--noprofile", "--noediting", "-i")
	shell.Env = append(shell.Env, "HISTFILE=")
	tty, err := pty.Start(shell)
	r.ok(err)
	t.Cleanup(func() { _, _, _ = tty.Close(), shell.Process.Kill(), shell.Wait() })
	var mu sync.Mutex
	var screen []byte
	go func() {
		for chunk := make([]byte, 4096); ; {
			n, err := tty.Read(chunk)
			mu.Lock()
			screen = append(screen, chunk[:n]...)
			if mu.Unlock(); err != nil {
				return
			}
		}
	}()
	answers := func(keys, want string) {
		t.Helper()
		_, err := tty.WriteString(keys)
		r.ok(err)
		testkit.Eventually(t, fmt.Sprintf("%q after %q", want, keys), func() (found bool) {
			mu.Lock()
			defer mu.Unlock()
			if _, rest, found := bytes.Cut(screen, []byte(want)); found {
				screen = rest
				return true
			}
			return false
		})
	}
	r.ok(os.WriteFile(filepath.Join(r.dir, "ask"), []byte(`echo ready; while read line; do echo "got $line"; done`), 0o644))
	answers("set -o pipefail; echo $((6*7))\n", "42")
	for _, pipeline := range []string{"", " | cat"} {
		answers("leasefence run job --ttl 1h -- sh ask"+pipeline+"\n", "ready")
		answers("one\n", "got one")
		answers("\x1a", "Stopped")
		answers("fg\n", "sh ask")
		answers("two\n", "got two")
		answers("\x03", "^C")
		testkit.Eventually(t, "the release", func() bool { return len(r.job().Leases) == 0 })
		answers("echo code $?\n", "code 130")
	}
}

func TestSealTakesTheReplyOfAPlainAcquire(t *testing.T) {
	r := newRunRig(t)
	grant, err := r.server.Client().Acquire(t.Context(), api.AcquireRequest{Resource: "job", Holder: "A"})
	r.ok(err)
	reply, err := json.Marshal(grant)
	r.ok(err)
	cmd := r.command("sh", "-c", "leasefence seal --json && echo text | leasefence write job/file")
	cmd.Stdin = bytes.NewReader(reply)
	output, err := cmd.CombinedOutput()
	if err != nil || bytes.Contains(output, []byte(grant.LeaseID)) || !bytes.HasSuffix(output, fmt.Appendf(nil, "token %d.\n", grant.Token)) {
		t.Errorf("%v\n%s", err, output)
	}
}
