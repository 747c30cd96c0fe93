package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os/exec"
	"time"

	"github.com/leasefence/leasefence/internal/holder"
)

// Heartbeat renews every lease, and takes back those that are parked. It makes
// no request if the loop holds nothing. Tool and Run call it; never call it
// from a timer, which would keep the leases of a stalled model alive.
func (l *Loop) Heartbeat(ctx context.Context) error {
	return l.host.Run(ctx, holder.Proceed{}).Err
}

// Tool runs one tool call between two heartbeats. If the first fails, the tool
// is not called. If the second finds a lease lost, its FENCED is joined to the
// tool's own error; an outage then is left for the next call to report, since
// the tool's work is done.
func (l *Loop) Tool(ctx context.Context, call func(ctx context.Context) error) error {
	if err := l.Heartbeat(ctx); err != nil {
		return err
	}
	err := call(ctx)
	if after := l.Heartbeat(ctx); errors.Is(after, ErrFenced) && !errors.Is(err, ErrFenced) {
		return errors.Join(after, err)
	}
	return err
}

// pipeDelay is how long Run waits for output once the process has ended.
const pipeDelay = 2 * time.Second

// Run is Tool for a subprocess: it starts cmd, heartbeats while it lives, and
// waits for it. It stops the process if ctx ends, if a lease is lost, or if
// heartbeats have failed for a whole TTL, and then returns that cause.
//
// The process is stopped by cmd.Cancel if that is set, and otherwise killed;
// to end its children too, set a Cancel that signals its process group. If
// cmd.WaitDelay is zero it becomes two seconds, so that a child that keeps the
// output open does not keep the leases.
func (l *Loop) Run(ctx context.Context, cmd *exec.Cmd) error {
	return l.Tool(ctx, func(ctx context.Context) (err error) {
		job, err := l.host.Start(ctx, holder.StartJob{ID: rand.Text()})
		if err != nil {
			return err
		}
		defer func() {
			if lost := job.Finish(ctx); errors.Is(lost, ErrFenced) && !errors.Is(err, ErrFenced) {
				err = errors.Join(lost, err)
			}
		}()
		cmd.WaitDelay = cmp.Or(cmd.WaitDelay, pipeDelay)
		if err := cmd.Start(); err != nil {
			return err
		}
		alive, exited := context.WithCancel(ctx)
		stopped := make(chan error)
		go func() {
			cause := cmp.Or(job.Watch(alive), ctx.Err())
			if cause != nil && (cmd.Cancel == nil || cmd.Cancel() != nil) {
				_ = cmd.Process.Kill() // It may have ended by itself.
			}
			stopped <- cause
		}()
		err = cmd.Wait()
		exited()
		return cmp.Or(<-stopped, err)
	})
}
