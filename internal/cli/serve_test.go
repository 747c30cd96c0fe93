package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// serveProcess runs `leasefence serve`, which TestMain has put on PATH.
func serveProcess(t *testing.T, args ...string) (*testkit.Process, string) {
	t.Helper()
	process := testkit.Start(t, exec.CommandContext(t.Context(), "leasefence", append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...))
	return process, listeningAt(t, process)
}

func listeningAt(t *testing.T, process *testkit.Process) string {
	t.Helper()
	var url []string
	testkit.Eventually(t, "the service to listen", func() bool {
		url = regexp.MustCompile(`msg=listening url=(\S+)`).FindStringSubmatch(process.Output())
		return url != nil
	})
	return url[1]
}

func clientOf(t *testing.T, url string) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{URLs: []string{url}, RetryFor: testkit.Patience})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func hourLease(t *testing.T, url, resource string) api.Grant {
	t.Helper()
	grant, err := clientOf(t, url).Acquire(t.Context(), api.AcquireRequest{Resource: resource, Holder: "A", TTLMs: 3_600_000})
	if err != nil {
		t.Fatal(err)
	}
	return grant
}

func TestLeasesAndTokensOutliveAKill(t *testing.T) {
	for name, storeArgs := range map[string]func(*testing.T) []string{
		"embedded": func(t *testing.T) []string { return []string{"--data", t.TempDir()} },
		"redis":    func(t *testing.T) []string { return []string{"--redis", testredis.Start(t).URL()} },
	} {
		t.Run(name, func(t *testing.T) {
			// Without the clock, only the stored counter can keep tokens rising.
			args := append(storeArgs(t), "--tokens-clock-floor=false")
			process, url := serveProcess(t, args...)
			before := hourLease(t, url, "db")
			process.Kill()

			_, url = serveProcess(t, args...)
			after, err := clientOf(t, url).Check(t.Context(), api.CheckRequest{Resource: "db", Token: before.Token})
			if err != nil || !after.ExpiresAt.Equal(before.ExpiresAt) {
				t.Fatalf("the deadline was %s, and is %s (%v)", before.ExpiresAt, after.ExpiresAt, err)
			}
			if next := hourLease(t, url, "other"); next.Token <= before.Token {
				t.Fatalf("token %d after %d", next.Token, before.Token)
			}
		})
	}
}

func TestTokensRiseAfterAFlushAndARestart(t *testing.T) {
	redis := testredis.Start(t)
	process, url := serveProcess(t, "--redis", redis.URL())
	before := hourLease(t, url, "db")
	process.Kill()
	redis.Do("flushall")

	_, url = serveProcess(t, "--redis", redis.URL())
	if after := hourLease(t, url, "db"); after.Token <= before.Token {
		t.Fatalf("token %d after %d", after.Token, before.Token)
	}
	if _, err := clientOf(t, url).Renew(t.Context(), api.RenewRequest{LeaseID: before.LeaseID}); !errors.Is(err, api.ErrFenced) {
		t.Fatalf("renewing the lost lease: %v", err)
	}
}

func TestARestoreCountsAsALossOfDataAndARestartDoesNot(t *testing.T) {
	_, url := serveProcess(t, "--data", t.TempDir())
	hourLease(t, url, "db")
	backup, err := clientOf(t, url).Backup(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"1", "0"} {
		process, url := serveProcess(t, "--data", backup.Path)
		runShell(t, t.TempDir(), url, "curl -s $LEASEFENCE_URL/metrics | grep -x 'leasefence_resets_total "+want+"'")
		process.Kill()
	}
}

func TestADataFolderHasOneProcessAtATime(t *testing.T) {
	data := t.TempDir()
	first, _ := serveProcess(t, "--data", data)
	output, err := exec.CommandContext(t.Context(), "leasefence", "serve", "--listen", "127.0.0.1:0", "--data", data).CombinedOutput()
	if err == nil || !strings.Contains(string(output), data+": another Leasefence process is using it") {
		t.Fatalf("the second process: %v: %s", err, output)
	}

	if err := first.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if <-first.Exited(); !first.Cmd.ProcessState.Success() {
		t.Fatalf("after SIGTERM: %s", first.Cmd.ProcessState)
	}
	serveProcess(t, "--data", data)
}

func TestTheCommandsWorkOverTLSWithAKey(t *testing.T) {
	cert, key := testkit.Certificate(t)
	keys := filepath.Join(t.TempDir(), "keys.yaml")
	secret, err := exec.CommandContext(t.Context(), "leasefence", "keygen", "ci", "--keys-file", keys).Output()
	if err != nil {
		t.Fatal(err)
	}
	_, url := serveProcess(t, "--data", t.TempDir(), "--keys-file", keys, "--tls-cert-file", cert, "--tls-key-file", key)
	for _, c := range []struct {
		env  []string
		exit int
		want string
	}{
		{[]string{"LEASEFENCE_CA_FILE=" + cert, "LEASEFENCE_API_KEY=" + string(secret)}, 0, "No leases"},
		{[]string{"LEASEFENCE_CA_FILE=" + cert}, exitFailure, "UNAUTHORIZED"},
		{[]string{"LEASEFENCE_API_KEY=" + string(secret)}, exitUnavailable, "certificate with LEASEFENCE_CA_FILE"},
		{[]string{"LEASEFENCE_URL=" + strings.Replace(url, "https", "http", 1)}, exitUnavailable, "its URL starts with https"},
	} {
		cmd := exec.CommandContext(t.Context(), "leasefence", "leases", "--state-dir", t.TempDir())
		cmd.Env, cmd.Dir = append(append(os.Environ(), "LEASEFENCE_URL="+url), c.env...), t.TempDir()
		if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != c.exit || !strings.Contains(string(output), c.want) {
			t.Errorf("%s: %s, want exit %d and %s", cmd.ProcessState, output, c.exit, c.want)
		}
	}
}
