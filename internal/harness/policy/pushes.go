package policy

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/push"
	"github.com/leasefence/leasefence/internal/harness/shell"
	"github.com/leasefence/leasefence/internal/holder"
)

// refuseUnfencedPush denies a git push only if its clone cannot be fenced here and now.
func (c *call) refuseUnfencedPush(ctx context.Context, effects shell.Effects) (string, error) {
	for _, one := range effects.Pushes {
		p, err := c.find(one.Dir)
		if err != nil {
			return "", err
		}
		if err := push.Ensure(ctx, p); err != nil && !one.Fenced {
			return refused + "`git push` is not fenced in this clone. Run `leasefence install git` once, and push again. Cause: " +
				api.Printable(err.Error()), nil
		}
	}
	return "", nil
}

// published refuses a push with a file of another session's, which that has not yet let go of.
func (c *call) published(ctx context.Context, co company, p shell.Push, commits []shell.Selection) (string, error) {
	t := treeOf(p.Dir)
	if len(p.Refs) == 0 {
		p.Refs = []string{"HEAD"}
	}
	pushed := sync.OnceValue(func() []file {
		files := t.unpushed(ctx, p.Refs...)
		for _, s := range commits {
			if treeOf(s.Dir) == t {
				files = append(files, uncommitted(ctx, s)...)
			}
		}
		return files
	})
	for _, n := range co.in(t).others {
		options := c.options
		options.Holder, options.Dir, options.Known = n.Holder, p.Dir, c.known
		theirs, err := agent.Open(options)
		if err != nil {
			return "", err
		}
		if harm, err := (company{[]neighbour{n}, co.mine}).writing(ctx, theirs, t, pushed); err != nil {
			return "", err
		} else if harm != "" {
			return c.held(harm), nil
		}
	}
	return "", nil
}

// writing says which of the pushed files a session, whose agent is theirs, has a lease on and has written.
func (co company) writing(ctx context.Context, theirs *agent.Agent, t tree, pushed func() []file) (string, error) {
	leases, err := theirs.Held()
	for _, l := range leases {
		n, names := co.work(ctx, t, slices.DeleteFunc(slices.Clone(pushed()), func(f file) bool {
			found, err := theirs.Project.File(t.path(f))
			return err != nil || l.Shared || !l.Resources.Covers(found.Resource)
		}))
		if names == nil {
			continue
		}
		holders, err := rivalsOn(ctx, theirs, "", l.Resources.Names()[:1])
		if err != nil {
			return "", err
		}
		// A lease that is parked waits only for a person's approval.
		if l.Parked || slices.ContainsFunc(holders, func(held api.Lease) bool { return held.Holder == n.Holder }) {
			return fmt.Sprintf("%s holds %s and is still writing %s, which this push would publish. "+
				"Commit only your own files, or wait until its turn has ended.", n, l.Resources, holder.Quote(names)), nil
		}
	}
	return "", err
}
