package client

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Heartbeat renews every lease, and takes back those that are parked. It makes
// no request if the loop holds nothing. Tool and Run call it; never call it
// from a timer, which would keep the leases of a stalled model alive.
func (l *Loop) Heartbeat(ctx context.Context) error {
	err := l.each(func(lease *loopLease) error {
		if lease.parked != "" {
			return l.unpark(ctx, lease)
		}
		return l.renew(ctx, lease)
	})
	if errors.Is(err, ErrFenced) {
		return err
	}
	return cmp.Or(l.mustRead(), err)
}

func (l *Loop) renew(ctx context.Context, lease *loopLease) error {
	sent := time.Now()
	renewal, err := l.client.Renew(ctx, api.RenewRequest{LeaseID: lease.grant.LeaseID})
	if err == nil {
		lease.grant.Lease, lease.confirmed = renewal.Lease, sent
	}
	return err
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

const (
	// beatsPerTTL lets a lease survive a heartbeat that fails.
	beatsPerTTL = 3
	// longestBeat bounds how late a subprocess is stopped after a revoke.
	longestBeat = 10 * time.Second
	// pipeDelay is how long Run waits for output once the process has ended.
	pipeDelay = 2 * time.Second
)

// Run is Tool for a subprocess: it starts cmd, heartbeats while it lives, and
// waits for it. It stops the process if ctx ends, if a lease is lost, or if
// heartbeats have failed for a whole TTL, and then returns that cause.
//
// The process is stopped by cmd.Cancel if that is set, and otherwise killed;
// to end its children too, set a Cancel that signals its process group. If
// cmd.WaitDelay is zero it becomes two seconds, so that a child that keeps the
// output open does not keep the leases.
func (l *Loop) Run(ctx context.Context, cmd *exec.Cmd) error {
	return l.Tool(ctx, func(ctx context.Context) error {
		l.countRunning(1)
		defer l.countRunning(-1)
		cmd.WaitDelay = cmp.Or(cmd.WaitDelay, pipeDelay)
		if err := cmd.Start(); err != nil {
			return err
		}
		alive, exited := context.WithCancel(ctx)
		stopped := make(chan error)
		go func() {
			cause := cmp.Or(l.beat(alive), ctx.Err())
			if cause != nil && (cmd.Cancel == nil || cmd.Cancel() != nil) {
				_ = cmd.Process.Kill() // It may have ended by itself.
			}
			stopped <- cause
		}()
		err := cmd.Wait()
		exited()
		return cmp.Or(<-stopped, err)
	})
}

func (l *Loop) countRunning(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running += change
}

// beat heartbeats until ctx ends, or returns why the work must stop.
func (l *Loop) beat(ctx context.Context) error {
	for {
		pause, _ := l.timing()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		err := l.Heartbeat(ctx)
		if _, overdue := l.timing(); errors.Is(err, ErrFenced) || (err != nil && overdue && ctx.Err() == nil) {
			return err
		}
	}
}

// timing returns the pause between heartbeats, and whether any lease may have
// lapsed by this machine's clock.
func (l *Loop) timing() (pause time.Duration, overdue bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	pause = longestBeat
	for _, lease := range l.leases {
		ttl := time.Duration(lease.grant.TTLMs) * time.Millisecond
		pause, overdue = min(pause, ttl/beatsPerTTL), overdue || time.Since(lease.confirmed) >= ttl
	}
	return pause, overdue
}
