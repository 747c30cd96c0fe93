package deploy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v3"

	"github.com/leasefence/leasefence/internal/cli"
	"github.com/leasefence/leasefence/internal/testkit"
)

// TestMain puts this binary on PATH as leasefence.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"leasefence": func() { os.Exit(cli.Main()) }})
}

// command keeps the settings of whoever runs the tests away from the program.
func command(env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "LEASEFENCE_") || strings.HasPrefix(entry, "GIT_")
	}), env...)
	return cmd
}

// output returns what a command that must succeed prints to stdout.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// refused requires a command to fail and to name the cause.
func refused(t *testing.T, cmd *exec.Cmd, cause string) {
	t.Helper()
	p := testkit.Start(t, cmd)
	awaitExit(t, p)
	if cmd.ProcessState.Success() || !strings.Contains(p.Output(), cause) {
		t.Fatalf("%s ended with %s; want a failure that says %q", cmd, cmd.ProcessState, cause)
	}
}

func exited(p *testkit.Process) bool {
	select {
	case <-p.Exited():
		return true
	default:
		return false
	}
}

func awaitExit(t *testing.T, p *testkit.Process) {
	t.Helper()
	testkit.Eventually(t, p.Cmd.String()+" to end", func() bool { return exited(p) })
}

// await polls until ready is true, and fails at once if the process ends.
func await(t *testing.T, p *testkit.Process, ready func() bool) {
	t.Helper()
	testkit.Eventually(t, p.Cmd.String()+" to be ready", func() bool {
		if exited(p) {
			t.Fatalf("%s ended with %s", p.Cmd, p.Cmd.ProcessState)
		}
		return ready()
	})
}

// get returns the status 0 if nothing answers.
func get(url string) (status int, body string) {
	reply, err := (&http.Client{Timeout: testkit.Patience}).Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = reply.Body.Close() }()
	data, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(data)
}

func answers(url string) func() bool {
	return func() bool {
		status, _ := get(url)
		return status == http.StatusOK
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func readYAML(t *testing.T, path string, into any) {
	t.Helper()
	must(t, yaml.Unmarshal([]byte(read(t, path)), into))
}
