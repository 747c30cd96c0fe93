package policy

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
	"github.com/leasefence/leasefence/internal/holder"
)

// changedFiles returns the refusal for the first file that is not as the holder,
// or this subagent of it, last saw it.
func (c *call) changedFiles(a *agent.Agent, paths []string) (refusal string, err error) {
	for _, path := range paths {
		if err := files.Check(a, path); errors.Is(err, api.ErrFenced) {
			return err.Error() + " Read the whole file before you edit it.", nil
		} else if err != nil && !errors.Is(err, api.ErrInvalid) {
			return "", err
		}
	}
	if c.Subagent == "" {
		return "", nil
	}
	err = a.Notes(func(n *holder.Harness) {
		if path, unseen := n.Unseen(c.Subagent, paths); unseen {
			refusal = "FENCED: another subagent of this session has written " + api.Printable(path) +
				", and you have not read that version. This call was not made. Read the file, and keep that work in your edit."
		}
	})
	return refusal, err
}

func (c *call) rememberFiles(a *agent.Agent, paths []string, how holder.Evidence) error {
	var met []string
	for _, path := range paths {
		// What is no regular file, or has no resource name, has no hash to keep.
		if err := files.Remember(a, path, how); err == nil {
			met = append(met, path)
		} else if !errors.Is(err, api.ErrInvalid) {
			return err
		}
	}
	return a.Notes(func(n *holder.Harness) {
		for _, path := range met {
			n.Meet(c.Subagent, path, how)
		}
	})
}

// leasedFiles are the files that the holder has met this turn, and has a lease on.
func (c *call) leasedFiles(a *agent.Agent) []holder.File {
	held, _ := a.Held()
	return slices.DeleteFunc(slices.Clone(a.Noted().Files), func(f holder.File) bool {
		targets, _ := c.protectedFiles([]string{f.Path})
		return len(targets) == 0 || !slices.ContainsFunc(held, func(l holder.Lease) bool { return l.Resources.Covers(targets[0].resource) })
	})
}

// markIntact comes before a command. If one of these files differs afterwards,
// the command changed it, as a formatter or a rebase does: no rival has its lease.
func (c *call) markIntact(a *agent.Agent) error {
	var intact []string
	for _, f := range c.leasedFiles(a) {
		if files.Check(a, f.Path) == nil {
			intact = append(intact, f.Path)
		}
	}
	return a.Notes(func(n *holder.Harness) { n.MarkIntact(intact) })
}

// acceptOwnChanges comes after it.
func (c *call) acceptOwnChanges(a *agent.Agent) error {
	var errs []error
	for _, f := range c.leasedFiles(a) {
		if f.Intact && errors.Is(files.Check(a, f.Path), api.ErrFenced) {
			errs = append(errs, files.Remember(a, f.Path, holder.GuessedWrite))
		}
	}
	return errors.Join(errs...)
}

// printedWhole returns the files whose present content is all in a command's
// output. That is no guess, as long as the harness has no reason to cut it short.
func printedWhole(paths, output []string) []string {
	const uncut = 10_000
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > uncut {
			return true
		}
		content, _ := os.ReadFile(path)
		whole := strings.TrimSpace(string(content))
		return whole == "" || !slices.ContainsFunc(output, func(text string) bool { return len(text) <= uncut && strings.Contains(text, whole) })
	})
}
