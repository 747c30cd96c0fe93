package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen soon. It
// is long because it only bounds a failure, on however busy a machine.
const Patience = 60 * time.Second

// Process is a program that a test started. It is killed when the test ends.
type Process struct {
	Cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start runs cmd with its output in a log, which is shown if the test fails.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{Cmd: cmd, logPath: filepath.Join(tb.TempDir(), "output.log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		tb.Fatalf("starting %s: %v", cmd.Path, err)
	}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	tb.Cleanup(func() {
		p.Kill()
		if output := p.Output(); tb.Failed() {
			const tail = 4000
			tb.Logf("output of %s:\n%s", cmd, output[max(0, len(output)-tail):])
		}
	})
	return p
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill()
	<-p.exited
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.logPath)
	return string(output)
}

// Eventually polls until done is true, and fails the test after Patience.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
