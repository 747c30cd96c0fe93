package policy

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/leasefence/leasefence/internal/agent/session/journal"
	"github.com/leasefence/leasefence/internal/harness/shell"
)

// The sessions on a machine keep their uncommitted work safe from each other through
// their journals in the state folder, with no lease and no service.

func (c *call) journal() journal.Journal { return c.options.Sessions().Journal(c.options.Holder) }

// noteCommand comes before a command that will run.
func (c *call) noteCommand(ctx context.Context, effects shell.Effects) {
	dirs := []string{c.Tool.Dir}
	for _, run := range effects.Runs {
		if filepath.IsAbs(run.Dir) && !slices.Contains(dirs, run.Dir) && len(dirs) < maxLooks {
			dirs = append(dirs, run.Dir)
		}
	}
	for i, dir := range dirs {
		dirs[i] = string(treeOf(dir))
	}
	c.journal().Began(c.Subagent, slices.Compact(dirs)...)
	if len(effects.Stashes) > 0 {
		c.journal().Stashing(stashes(ctx, effects.Stashes[0].Dir))
	}
}

// noteOutcome comes after any call.
func (c *call) noteOutcome(ctx context.Context, effects shell.Effects) {
	if len(effects.Stashes) > 0 {
		c.journal().Stashed(stashes(ctx, existingFolder(effects.Stashes[0].Dir)))
	}
	// This comes last, since a file that the command removed is among those that it wrote.
	defer c.noteUndone(ctx, effects)
	if c.Tool.Command != "" {
		c.journal().Ended(c.Subagent)
	} else if c.Tool.Failed {
		return
	}
	for _, write := range c.writes(effects) {
		if path := realPath(write.Path); path != existingFolder(path) && treeOf(path) != "" {
			c.journal().Wrote(path)
		}
	}
}

// noteUndone gives up the session's files that a command has left with nothing
// uncommitted, so that another's later change to one is not taken for its work.
func (c *call) noteUndone(ctx context.Context, effects shell.Effects) {
	if len(effects.Rewrites) == 0 || len(effects.Stashes) > 0 {
		return
	}
	t := treeOf(effects.Rewrites[0].Dir)
	mine := c.journal().Read()
	var undone []string
	for path := range mine.Wrote {
		if t != "" && !mine.Undone[path] && treeOf(path) == t {
			undone = append(undone, path)
		}
	}
	if len(undone) == 0 {
		return
	}
	if left, err := t.changed(ctx, undone); err == nil {
		c.journal().Undid(slices.DeleteFunc(undone, func(path string) bool { return left[path] }))
	}
}

func stashes(ctx context.Context, dir string) []string {
	return git(ctx, dir, "stash", "list", "--format=%H")
}
