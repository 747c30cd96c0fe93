package policy

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/child"
	"github.com/leasefence/leasefence/internal/agent/session"
	"github.com/leasefence/leasefence/internal/disk"
	"github.com/leasefence/leasefence/internal/holder"
)

// No harness sends an event while a command runs. So a hook leaves a process
// behind, the keeper, which renews the holder's leases only while a command is at
// work. A model that stalls runs no command, and its leases lapse.

// KeeperField marks the event with which a hook starts the keeper.
const KeeperField = "leasefence_keeper"

func (c *call) work() session.Work { return c.options.Sessions().Work(c.options.Holder) }

func keeperLock(work session.Work) disk.Lock {
	return disk.Lock{Path: filepath.Join(string(work), "keeper.lock"), Mode: 0o600}
}

// beginWork notes a command that is about to run, and makes sure of a keeper.
func (c *call) beginWork(ctx context.Context, a *agent.Agent) error {
	if err := c.work().Begin(session.Call{
		Agent: c.Subagent, ID: c.Tool.ID, Reported: c.Harness.ClosesCalls, Remote: c.Tool.Command == "",
	}); err != nil {
		return err
	}
	unlock, err := keeperLock(c.work()).Take(ctx, 0)
	if err != nil {
		return nil //nolint:nilerr // a keeper has the lock, or nothing was noted
	}
	unlock()
	program, err := os.Executable()
	if err != nil {
		return err
	}
	keeper := &exec.Cmd{Path: program, Args: os.Args}
	child.Detach(keeper)
	send, err := keeper.StdinPipe()
	if err = errors.Join(err, keeper.Start()); err != nil {
		return err
	}
	event := map[string]any{KeeperField: true, "holder": c.options.Holder, "dir": a.Project.Root}
	return errors.Join(json.NewEncoder(send).Encode(event), send.Close())
}

// Keep is the keeper. It ends with the holder's last command.
func Keep(ctx context.Context, holder, dir string, settings Settings) error {
	c := &call{load: settings, agents: map[string]*agent.Agent{}}
	c.loadSettings()
	// Nobody waits for it, so it has patience in an outage too.
	c.options.Holder, c.options.Client.Timeout = holder, requestTimeout
	a, err := c.open(dir)
	if err != nil {
		return err
	}
	// A hook that found the lock taken may have noted a command since the last look.
	for c.work().Look(time.Now()) != session.Over && ctx.Err() == nil {
		unlock, err := keeperLock(c.work()).Take(ctx, time.Second)
		if err != nil {
			return nil //nolint:nilerr // another keeper has the lock
		}
		c.renewWhileWorking(ctx, a)
		unlock()
	}
	return nil
}

func (c *call) renewWhileWorking(ctx context.Context, a *agent.Agent) {
	for ctx.Err() == nil {
		pause := time.Second
		if ttl, holds := shortestTTL(a); holds {
			pause = min(pause, max(ttl/(2*holder.BeatsPerTTL), 50*time.Millisecond))
		}
		time.Sleep(pause)
		activity := c.work().Look(time.Now())
		if activity == session.Over {
			return
		}
		if activity == session.Waiting || !c.due(a) {
			continue
		}
		if asked := time.Now(); activity == session.Foreground || !c.overstays(ctx, a) {
			// An outage is tried again, and a loss waits for the next hook to tell.
			if lost, err := asNews(a.Heartbeat(ctx)); err == nil {
				c.renewed(asked)
				c.work().Unmark(outageMark)
				_ = keepNews(a, lost)
			}
		}
	}
}

// awaitedMark is when somebody was first seen to wait, since the model last renewed.
const awaitedMark = "awaited"

// overstays reports whether a background task has kept a waiter out for long enough. It
// may be a server, whose model has stalled. The last renewal lasts one TTL more.
func (c *call) overstays(ctx context.Context, a *agent.Agent) bool {
	const renewedTTLs = 4
	if since := c.work().Marked(awaitedMark); !since.IsZero() {
		ttl, _ := shortestTTL(a)
		return time.Since(since) > renewedTTLs*ttl
	}
	held, _ := a.Held()
	for _, l := range held {
		for _, r := range l.Resources {
			state, _ := a.Service.State(ctx, r.Name)
			if slices.ContainsFunc(state.Waiters, func(w api.Waiter) bool { return w.Holder != a.Holder }) {
				c.work().Mark(awaitedMark, time.Now())
				return false
			}
		}
	}
	return false
}
