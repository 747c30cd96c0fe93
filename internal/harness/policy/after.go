package policy

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/holder"
)

func (c *call) afterTool(ctx context.Context, a *agent.Agent) error {
	effects := c.effects()
	targets, targetsErr := c.protectedAmong(c.writes(effects))
	c.noteOutcome(ctx, effects)
	needs := c.toolNeeds()
	news, beatErr := c.heartbeat(ctx, a, len(needs)+len(targets) > 0 || c.shares(effects))
	if c.tell(news); needs != nil && beatErr == nil {
		beatErr = c.releaseAfterTool(ctx, a, needs)
	}
	reads := c.Tool.Reads
	if c.Tool.Failed {
		// Failing to find a file is the only way to see that it is gone.
		reads = slices.DeleteFunc(reads, func(path string) bool { _, err := os.Stat(path); return !errors.Is(err, fs.ErrNotExist) })
	}
	var commandErr error
	if c.Tool.Command != "" || needs != nil {
		commandErr = errors.Join(c.work().End(c.Subagent, c.Tool.ID), c.acceptOwnChanges(a))
	}
	readErr := c.noteReads(append(reads, printedWhole(effects.Reads, c.Tool.Output)...), holder.Printed)
	written, writeErr := c.noteWrites(targets)
	pass := c.draftPass(a)
	// What an outage keeps from the history is found by a later look.
	if beatErr == nil && writeErr == nil && (c.mayWrite() || pass != nil) {
		for _, concerned := range c.concerned(targets) {
			told, err := concerned.Observe(ctx, written[concerned]...)
			c.tell(told)
			writeErr = errors.Join(writeErr, err)
		}
		if pass != nil && writeErr == nil {
			pass.Save(c.passPath())
		}
	}
	return errors.Join(beatErr, targetsErr, commandErr, readErr, writeErr, c.tellNews(a))
}

// noteReads remembers the protected files among paths as they are now.
func (c *call) noteReads(paths []string, how holder.Evidence) error {
	targets, err := c.protectedFiles(paths)
	for _, t := range targets {
		a, err := c.open(t.root)
		if err == nil {
			err = c.rememberFiles(a, t.paths, how)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// noteWrites remembers what the call left in protected files, so that a holder is
// never refused for its own edits. It returns the files, by project.
func (c *call) noteWrites(targets []target) (map[*agent.Agent][]string, error) {
	how := holder.GuessedWrite
	if c.Tool.Command == "" {
		// A command that failed may have written first, but an edit has not.
		if how = holder.Written; c.Tool.Failed {
			return nil, nil
		}
	}
	written := map[*agent.Agent][]string{}
	for _, t := range targets {
		a, err := c.open(t.root)
		if err != nil {
			return nil, err
		}
		written[a] = append(written[a], t.paths...)
		held, err := a.Held()
		if err != nil {
			return nil, err
		}
		leased := slices.ContainsFunc(held, func(l holder.Lease) bool { return !l.Parked && l.Resources.Covers(t.resource) })
		if errors.Is(a.Unread(), api.ErrFenced) && !leased {
			c.tell("This call changed " + t.describe() + " without a lease, and may have overwritten another holder's work. " +
				"Tell the user, and do not commit or push it until you have read the state.")
		} else if err := c.rememberFiles(a, t.paths, how); err != nil {
			return nil, err
		}
	}
	return written, nil
}
