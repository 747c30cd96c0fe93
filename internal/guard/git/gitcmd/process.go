package gitcmd

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
)

// Process is a program that is running, or that could not be started.
type Process struct {
	In, Out *os.File
	Stderr  Stderr

	cmd  *exec.Cmd
	wait func() error
}

// Start runs a command. Wait reports a failure to start.
func Start(cmd *exec.Cmd) *Process {
	in, toIn, inErr := os.Pipe()
	fromOut, out, outErr := os.Pipe()
	p := &Process{In: toIn, Out: fromOut, cmd: cmd}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &p.Stderr
	p.wait = sync.OnceValue(func() error {
		err := errors.Join(inErr, outErr)
		if err == nil {
			err = cmd.Start()
		}
		if _, _ = in.Close(), out.Close(); err != nil {
			return err
		}
		return cmd.Wait()
	})
	go p.wait() //nolint:errcheck // Wait returns it
	return p
}

// Wait closes both pipes, and returns once the program has ended.
func (p *Process) Wait() error {
	_, _ = p.In.Close(), p.Out.Close()
	return p.wait()
}

// Started reports, after Wait, whether the program could be run.
func (p *Process) Started() bool { return p.cmd.Process != nil }

// Ahead has the commands that were started before their input was known, so that their
// start-up falls in a wait. The zero value has none.
type Ahead struct{ started sync.Map }

type early struct {
	*Process
	cancel func()
}

// Prepare starts a command that a later Start or Feed with these arguments takes over.
// Its ctx is the one that counts then.
func (g Git) Prepare(ctx context.Context, args ...string) {
	if _, started := g.Ahead.started.Load(g.key(args)); !started {
		ctx, cancel := context.WithCancel(ctx)
		g.Ahead.started.Store(g.key(args), early{Start(g.Command(ctx, args...)), cancel})
	}
}

func (g Git) key(args []string) string { return strings.Join(slices.Concat(g.Options, args), "\x00") }

// Start returns a running git command.
func (g Git) Start(ctx context.Context, args ...string) *Process {
	if g.Ahead != nil {
		if prepared, found := g.Ahead.started.LoadAndDelete(g.key(args)); found {
			return prepared.(early).Process
		}
	}
	return Start(g.Command(ctx, args...))
}

// Close ends the commands that were not needed after all.
func (a *Ahead) Close() {
	for _, unused := range a.started.Range {
		unused.(early).cancel()
		_ = unused.(early).Wait()
	}
	a.started.Clear()
}

// Stderr collects what a command says.
type Stderr struct {
	mu     sync.Mutex
	to     io.Writer
	said   []byte
	echoed int
}

func (s *Stderr) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.said = append(s.said, p...)
	s.echo()
	return len(p), nil
}

// EchoTo has w, unless it is nil, shown each line but git's own verdicts, which are
// about refs and retries that the user never asked for.
func (s *Stderr) EchoTo(w io.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.to = w
	s.echo()
}

func (s *Stderr) echo() {
	for s.to != nil {
		end := bytes.IndexAny(s.said[s.echoed:], "\r\n") + 1
		if end == 0 {
			return
		}
		line := string(s.said[s.echoed : s.echoed+end])
		s.echoed += end
		if !slices.ContainsFunc([]string{"error: ", "fatal: ", "hint:"}, func(start string) bool { return strings.HasPrefix(line, start) }) {
			_, _ = io.WriteString(s.to, Redact(line))
		}
	}
}

// String returns all that was said, without the credentials of any URL.
func (s *Stderr) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Redact(string(s.said))
}
