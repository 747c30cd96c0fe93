// Package policy decides, for every harness, what an agent's tool call needs and
// what its model is told. It heartbeats, takes leases for edits, and refuses what
// would undo another's work. It warns early and cannot make a check and a write
// atomic: that is the guards' job.
//
// It knows no harness's format: hooks and mcp translate those.
package policy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/push"
	"github.com/leasefence/leasefence/internal/harness/prompt"
	"github.com/leasefence/leasefence/internal/harness/shell"
	"github.com/leasefence/leasefence/internal/holder"
)

// SafeCommands only read and lease. They are all that an agent may run unasked.
var SafeCommands = []string{"state", "status", "acquire", "renew", "release"}

// maxText is under what Claude Code and Codex pass on to a model in full.
const maxText = 8000

// Settings loads the user's settings. It is called at most once.
type Settings func() (agent.Options, error)

// call is the handling of one event.
type call struct {
	Event
	load Settings

	options    agent.Options
	optionsErr error
	// agents has one for each project that the event concerns.
	agents map[string]*agent.Agent
	// known is the project that was read last.
	known *project.Project
	// leases is true of a call that cannot be made without the service.
	leases bool

	// The answer grows as the handling goes on, so that a failure or a hang loses
	// nothing that has counted as shown. It then denies the call if strict is set.
	mu     sync.Mutex
	answer Answer
	strict bool
}

func (c *call) amend(change func(*Answer)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.answer)
}

func (c *call) tell(texts ...string) {
	c.amend(func(a *Answer) { a.Context = paragraphs(a.Context, paragraphs(texts...)) })
}

// deny reports whether there is a reason.
func (c *call) deny(reason string) bool {
	c.amend(func(a *Answer) { a.Denial = reason })
	return reason != ""
}

func (c *call) denyOnFailure(strict bool) { c.amend(func(*Answer) { c.strict = strict }) }

func paragraphs(texts ...string) string {
	for i := range texts {
		texts[i] = strings.TrimSpace(texts[i])
	}
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// Decide answers before the harness gives up, since most harnesses run the tool
// when its hook is late or dies. An outage or a crash is an answer too.
func Decide(ctx context.Context, e Event, settings Settings) Answer {
	c := &call{Event: e, load: settings, agents: map[string]*agent.Agent{}}
	// Until the call is understood, any edit or command may be a protected one.
	c.strict = e.Moment == BeforeTool && (len(e.Tool.Edits) > 0 || e.Tool.Command != "")
	err := inTime(ctx, e.Timeout, func(ctx context.Context) error { return c.minding(ctx, c.handle) })

	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.answer
	switch {
	case err == nil || a.Denial != "":
	case c.strict:
		a.Denial = failureText(err)
	default:
		a.Warning = "Leasefence: " + api.Printable(err.Error())
	}
	if a.Denial != "" {
		return Answer{Denial: api.Clip(paragraphs(a.Denial, a.Context), maxText), Holder: a.Holder}
	}
	a.Context = api.Clip(a.Context, maxText)
	return a
}

func (c *call) handle(ctx context.Context) error {
	switch c.Moment {
	case Ignored:
		return nil
	case BeforePermission:
		c.amend(func(a *Answer) { a.Granted = shell.IsOnly(c.Tool.Command, SafeCommands) })
		return nil
	case BeforeSummary:
		c.tell(prompt.Summariser)
		return nil
	case BeforeTool:
		return c.beforeTool(ctx)
	case BeforeRequest:
		return c.beforeRequest(ctx)
	case Resume:
		c.amend(func(a *Answer) { a.Context = unknownStatus })
	default:
	}
	if !slices.Contains([]Moment{AfterTool, BeforeApproval, BeforeModel}, c.Moment) {
		c.endPass()
	}
	a, err := c.open(c.Dir)
	if err != nil {
		return err
	}
	if err := c.attend(); err != nil {
		return err
	}
	switch c.Moment {
	case SessionStart:
		// A push that a script starts passes no hook of its own.
		return errors.Join(a.Begin(ctx), push.Ensure(ctx, a.Project))
	case Resume:
		status := prompt.Status(ctx, a)
		c.amend(func(a *Answer) { a.Context = status })
		return nil
	case AfterTool:
		return c.afterTool(ctx, a)
	case BeforeApproval:
		return errors.Join(c.work().End(c.Subagent, ""), c.park(ctx, a))
	case BeforeCompaction:
		return keepNews(a, prompt.Status(ctx, a))
	case TurnEnd:
		return c.endTurn(ctx, a)
	case SessionEnd:
		return c.endSession(ctx, a)
	case BeforeModel:
		err = c.sendMessage(a)
	default:
	}
	return errors.Join(err, c.tellNews(a))
}

// sendMessage notes that every result so far goes back to the model.
func (c *call) sendMessage(a *agent.Agent) error {
	c.journal().Rested(c.Subagent)
	return errors.Join(a.Reach(holder.BeforeModel, ""), c.work().End(c.Subagent, ""))
}

func (c *call) loadSettings() {
	if c.load == nil {
		return
	}
	c.options, c.optionsErr = c.load()
	c.load = nil
	c.options.Holder = c.holder(c.options.Holder)
	c.amend(func(a *Answer) { a.Holder = c.options.Holder })
	c.setPatience()
}

// find returns the project that a path is in, which needs no settings.
func (c *call) find(path string) (*project.Project, error) {
	p, err := project.FindNear(c.known, existingFolder(path))
	c.known = cmp.Or(p, c.known)
	return p, err
}

// open returns this holder's agent for the project that dir is in.
func (c *call) open(dir string) (*agent.Agent, error) {
	c.loadSettings()
	if a, ok := c.agents[dir]; ok || c.optionsErr != nil {
		return a, c.optionsErr
	}
	options := c.options
	options.Dir, options.Known = dir, c.known
	a, err := agent.Open(options)
	if err == nil {
		c.agents[dir], c.agents[a.Project.Root], c.known = a, a, a.Project
	}
	return a, err
}
