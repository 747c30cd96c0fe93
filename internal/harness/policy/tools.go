package policy

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/state"
	"github.com/leasefence/leasefence/internal/holder"
)

// toolNeeds returns the resources that the call of an MCP tool needs. A broken project
// file names none, and the rest of the hook says what is wrong with it.
func (c *call) toolNeeds() (names []string) {
	if c.Tool.Name == "" {
		return nil
	}
	if p, err := c.find(c.Dir); err == nil {
		for _, r := range table(p) {
			if r.needs(c.Tool) {
				names = append(names, r.resources[0].Name)
			}
		}
	}
	return names
}

// takenMark says that a resource was taken only for calls of tools, and callMark that
// one of those is under way.
func takenMark(name string) string { return "taken-" + state.Digest(name) }

func (c *call) callMark(name string) string {
	return "call-" + state.Digest(name) + "-" + state.Digest(c.Subagent, c.Tool.ID)
}

// holdForTool takes the leases for a call, and returns why it may not be made.
func (c *call) holdForTool(ctx context.Context, names []string) (denial string, err error) {
	a, err := c.open(c.Dir)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		c.work().Mark(c.callMark(name), time.Now())
	}
	purpose := api.Clip("calling "+api.Printable(c.Tool.Name), 200)
	got, err := a.Acquire(ctx, agent.AcquireRequest{Resources: names, Purpose: purpose, ByHook: true})
	for _, name := range names {
		if err != nil {
			c.work().Unmark(c.callMark(name))
		} else if !got.Reused && !got.Widened {
			c.work().Mark(takenMark(name), time.Now())
		}
	}
	if len(got.View.Changes) > 0 || (!got.Reused && slices.ContainsFunc(got.Previous, func(p api.Previous) bool { return p.Holder != a.Holder })) {
		c.tell("Leasefence holds a lease for you during this call, and others have worked there.\n" + got.View.Text())
	}
	if errors.Is(err, api.ErrHeld) {
		c.tell("If you acquire it yourself, release it after the call.")
	}
	return asDenial(err)
}

// releaseAfterTool ends those leases with the last of the calls that need them. What a
// call leaves that never reports its end, the end of the turn releases.
func (c *call) releaseAfterTool(ctx context.Context, a *agent.Agent, names []string) error {
	var done []string
	for _, name := range names {
		c.work().Unmark(c.callMark(name))
	}
	held, err := a.Held()
	for _, l := range held {
		taken := func(r api.Resource) bool { return !c.work().Marked(takenMark(r.Name)).IsZero() }
		inUse := func(r api.Resource) bool { return c.work().Marks("call-"+state.Digest(r.Name)) != nil }
		if l.By == holder.ByHook && slices.ContainsFunc(l.Resources, taken) && !slices.ContainsFunc(l.Resources, inUse) {
			done = append(done, l.Resources.Names()...)
		}
	}
	if done == nil {
		return err
	}
	for _, name := range done {
		c.work().Unmark(takenMark(name))
	}
	if _, err = a.Release(ctx, done, api.Clip("called "+api.Printable(c.Tool.Name), 200)); errors.Is(err, api.ErrHeld) {
		// A command of the session runs under it too.
		return nil
	}
	lost, err := asNews(err)
	c.tell(lost)
	return err
}

func (c *call) forgetTools() {
	c.work().Unmark(append(c.work().Marks("call-"), c.work().Marks("taken-")...)...)
}

// claims returns what outlasts a reply and an approval prompt: the names that the model
// itself has leased, and that are no file, branch or database.
func claims(a *agent.Agent) (names []api.Resource) {
	held, _ := a.Held()
	for _, l := range held {
		for _, r := range l.Resources {
			_, isBranch := project.Branch(r)
			if l.By == holder.ByHolder && !isBranch && !holder.IsTie(r) && !namesFiles(a.Project, r) {
				names = append(names, r)
			}
		}
	}
	return names
}
