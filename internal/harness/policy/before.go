package policy

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/harness/shell"
	"github.com/leasefence/leasefence/internal/holder"
)

func (c *call) effects() shell.Effects {
	if c.Tool.Command == "" {
		return shell.Effects{}
	}
	return shell.Analyze(c.Tool.Command, c.Tool.Dir)
}

func (c *call) beforeTool(ctx context.Context) error {
	effects := c.effects()
	risky := len(effects.Rewrites)+len(effects.Unstashes)+len(effects.Pushes) > 0
	needs := c.toolNeeds()
	c.denyOnFailure(risky || len(needs)+len(c.writes(effects)) > 0)
	targets, err := c.protectedAmong(c.writes(effects))
	if err != nil {
		return err
	}
	c.leases = len(needs)+len(targets) > 0
	c.denyOnFailure(risky || c.leases)
	c.loadSettings()
	if refusal, err := c.steer(ctx, effects); c.deny(refusal) || err != nil {
		return err
	}
	c.denyOnFailure(c.leases)
	if err := c.introduce(); err != nil {
		return err
	}
	c.name(effects)
	for _, a := range c.concerned(targets) {
		if err := c.reach(a); err != nil {
			return err
		}
	}
	for _, t := range targets {
		if denial, err := c.lease(ctx, t); c.deny(denial) || err != nil {
			return err
		}
	}
	if needs != nil {
		if denial, err := c.holdForTool(ctx, needs); c.deny(denial) || err != nil {
			return err
		}
	}
	// The write is cleared, and what is left is only upkeep.
	c.denyOnFailure(false)
	own, err := c.open(c.Dir)
	if err != nil {
		return err
	}
	// An edit has just renewed its own lease.
	held, _ := own.Held()
	news, err := c.heartbeat(ctx, own, needs != nil || (c.leases && len(held) > 1) || c.shares(effects))
	if c.tell(news); c.stopForLoss(own) {
		return nil
	}
	if !c.Harness.SpeaksBeforeTool {
		c.amend(func(a *Answer) { news, a.Context = a.Context, "" })
		err = errors.Join(err, keepNews(own, news))
	}
	return errors.Join(err, c.prepare(ctx, own, effects, needs != nil))
}

// stopForLoss lets the model hear of a loss first, since no hook can tell all that
// a call writes.
func (c *call) stopForLoss(a *agent.Agent) bool {
	if !c.mayWrite() || !errors.Is(a.Unread(), api.ErrFenced) {
		return false
	}
	_ = c.tellNews(a)
	told := c.answer.Context
	if !strings.Contains(told, string(api.CodeFenced)) {
		return false
	}
	c.amend(func(a *Answer) { a.Denial, a.Context = paragraphs(told, "This call was not made."), "" })
	return true
}

// shares reports whether a call deals with the service itself.
func (c *call) shares(effects shell.Effects) bool {
	return c.Tool.Ours || len(effects.Calls)+len(effects.Pushes) > 0
}

func (c *call) mayWrite() bool {
	return len(c.Tool.Reads) == 0 && !c.Tool.Ours && !shell.IsOnly(c.Tool.Command, []string{"state", "status"})
}

// concerned returns an agent for each project of the call, since another project
// may have another namespace. One that does not open is reported when it is used.
func (c *call) concerned(targets []target) []*agent.Agent {
	var agents []*agent.Agent
	for _, t := range append([]target{{root: c.Dir}}, targets...) {
		if a, err := c.open(t.root); err == nil && !slices.Contains(agents, a) {
			agents = append(agents, a)
		}
	}
	return agents
}

// reach tells the rule book that a call is about to run.
func (c *call) reach(a *agent.Agent) error {
	if c.Message != nil {
		return a.Reach(holder.BeforeModel, c.Message())
	}
	return a.Reach(holder.BeforeTool, "")
}

// prepare is for a call that will run, which is remote if an MCP server does it.
func (c *call) prepare(ctx context.Context, a *agent.Agent, effects shell.Effects, remote bool) error {
	if remote {
		return c.beginWork(ctx, a)
	} else if c.Tool.Command == "" {
		return nil
	}
	c.noteCommand(ctx, effects)
	// A command prints a file when it starts, and may go on for minutes.
	err := c.noteReads(effects.Reads, holder.GuessedRead)
	if held, _ := a.Held(); len(held) == 0 && len(effects.Calls) == 0 {
		return err
	}
	return errors.Join(err, c.markIntact(a), c.beginWork(ctx, a))
}

// lease asks for an edit, and returns why it may not be made. The model gets the
// state that was read for it either way.
func (c *call) lease(ctx context.Context, t target) (denial string, err error) {
	a, err := c.open(t.root)
	if err != nil {
		return "", err
	}
	edit := holder.Edit{Resource: t.resource, Purpose: "editing " + t.describe()}
	var paths []string
	for _, path := range t.paths {
		if file, err := a.Project.File(path); err == nil {
			if edit.Files = append(edit.Files, file.Resource); slices.Contains(t.written, path) {
				paths = append(paths, file.Path)
			}
		}
	}
	got, err := a.Edit(ctx, edit, paths...)
	if len(got.View.Resources) > 0 {
		c.tell("Leasefence took a lease for you, until this turn ends.\n" + got.Text())
	} else {
		c.tell(got.View.Text())
	}
	if err != nil {
		return asDenial(err)
	}
	return c.changedFiles(a, t.paths)
}

// asDenial separates a refusal of a lease from a failure.
func asDenial(err error) (string, error) {
	switch {
	case errors.Is(err, api.ErrHeld):
		return api.Printable(err.Error()) + "\nThis call was not made. Do not make the change by another route.", nil
	case errors.Is(err, api.ErrFenced):
		return err.Error(), nil
	}
	return "", err
}
