//go:build unix

package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
)

// demoProcess returns the command, and its folder for temporary files.
func demoProcess(t *testing.T, args ...string) (*exec.Cmd, string) {
	t.Helper()
	testkit.Program(t, "git", "git", "git")
	cmd, temp := exec.Command("leasefence", append([]string{"demo"}, args...)...), t.TempDir()
	cmd.Env = append(os.Environ(), "TMPDIR="+temp)
	t.Cleanup(func() {
		if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
			t.Errorf("the demo left %v behind (%v)", left, err)
		}
	})
	return cmd, temp
}

func TestDemoServesItsHistoryUntilInterrupted(t *testing.T) {
	t.Parallel()
	cmd, _ := demoProcess(t, "--serve", "--json")
	process := testkit.Start(t, cmd)
	var result struct{ URL string }
	testkit.Eventually(t, "the demo's result", func() bool { return json.Unmarshal([]byte(process.Output()), &result) == nil })
	if result.URL == "" {
		t.Fatal("the result has no URL")
	}
	service, err := client.New(client.Config{URLs: []string{result.URL}})
	if err != nil {
		t.Fatal(err)
	}
	page, err := service.Events(t.Context(), api.EventsQuery{Types: []api.EventType{api.EventFenced}})
	if err != nil || len(page.Events) == 0 || page.Events[0].Token != 33 {
		t.Errorf("the refusals are %+v (%v)", page.Events, err)
	}
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if <-process.Exited(); !cmd.ProcessState.Success() {
		t.Errorf("it ended with %s", cmd.ProcessState)
	}
}

func TestDemoCleansUpWhenStoppedHalfway(t *testing.T) {
	t.Parallel()
	cmd, temp := demoProcess(t, "--serve")
	process := testkit.Start(t, cmd)
	testkit.Eventually(t, "the first checkout", func() bool {
		found, _ := filepath.Glob(filepath.Join(temp, "*", "*", "agent-A"))
		return len(found) > 0
	})
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if <-process.Exited(); !cmd.ProcessState.Exited() {
		t.Errorf("it ended with %s", cmd.ProcessState)
	}
}

func TestDemoCleansUpWhenNobodyReadsIt(t *testing.T) {
	t.Parallel()
	cmd, _ := demoProcess(t)
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = read.Close()
	defer func() { _ = write.Close() }()
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr = write, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != exitFailure || !strings.Contains(stderr.String(), "broken pipe") {
		t.Errorf("it ended with %v: %s", err, &stderr)
	}
}

func TestDemoSaysThatItNeedsGit(t *testing.T) {
	t.Parallel()
	cmd, _ := demoProcess(t)
	cmd.Env = append(cmd.Env, "PATH="+t.TempDir())
	if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), "needs git") {
		t.Errorf("it ended with %v: %s", err, output)
	}
}
