package child

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
)

// Notify catches Ctrl-C, so that this process outlives the command.
func Notify(signals chan<- os.Signal) { signal.Notify(signals, os.Interrupt) }

// SignalCode is the exit code that a shell gives for an end by Ctrl-C.
func SignalCode(os.Signal) int { return 130 }

func (p *Process) start() (wait func() int, err error) {
	return func() int {
		_ = p.cmd.Wait()
		return p.cmd.ProcessState.ExitCode()
	}, p.cmd.Start()
}

// forward has nothing to do: the console sends Ctrl-C to the command itself.
func (p *Process) forward(os.Signal) {}

// End kills the command and the processes that it started.
func (p *Process) End() {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = exec.CommandContext(ctx, "taskkill", "/T", "/F", "/PID", strconv.Itoa(p.cmd.Process.Pid)).Run()
	_ = p.cmd.Process.Kill()
	<-p.done
}
