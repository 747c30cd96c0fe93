// Package hooks answers the hook events of coding agents.
// It heartbeats, takes leases for edits, and refuses what would overwrite
// another holder's work. It warns early and cannot make a check and a write
// atomic: that is the guards' job.
//
// It is a thin front on internal/agent, and may also import api, holder and
// the shell, prompt and scrub packages.
package hooks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/harness/prompt"
	"github.com/leasefence/leasefence/internal/agent/harness/shell"
	"github.com/leasefence/leasefence/internal/holder"
)

// Every tool call waits for its hook, so the service gets less patience than
// it does from a command.
const (
	requestTimeout = 4 * time.Second
	retryFor       = 300 * time.Millisecond
)

// Settings loads the user's settings. It is called at most once.
type Settings func() (agent.Options, error)

// Handle returns what the hook prints for one event. It fails only on input
// that is no event at all: an outage or a crash is an answer too.
func (h *Harness) Handle(ctx context.Context, stdin io.Reader, settings Settings) ([]byte, error) {
	in, err := readInput(stdin)
	if err != nil {
		return nil, err
	}
	// Cursor and Copilot also run Claude Code's hooks.
	switch {
	case h != Claude:
	case in.fields["cursor_version"].Exists():
		return Cursor.render(event{}, answer{})
	case os.Getenv("COPILOT_PROJECT_DIR") != "" && !in.fields["permission_mode"].Exists():
		if _, err := os.Stat(filepath.Join(os.Getenv("COPILOT_PROJECT_DIR"), CopilotFile)); err == nil {
			return nil, nil
		}
		h = Copilot
	}
	e, err := h.parse(h, in)
	if err != nil {
		return nil, err
	} else if e.moment == ignored {
		return h.render(e, answer{})
	}
	c := &call{harness: h, event: e, load: settings, agents: map[string]*agent.Agent{}}
	if h.tools != nil {
		return h.render(e, c.answerInTime(ctx))
	}
	// Leasefence's own format names the holder in every answer.
	if c.loadSettings(); c.options.Holder == "" && c.optionsErr == nil {
		return nil, errors.New(`the event has no "session", and LEASEFENCE_HOLDER is not set`)
	}
	holder, a := c.options.Holder, c.answerInTime(ctx)
	a.holder = holder
	return h.render(e, a)
}

// CopilotFile holds Copilot's own hooks.
const CopilotFile = ".github/hooks/leasefence.json"

// call is the handling of one event.
type call struct {
	harness *Harness
	event
	load Settings

	options    agent.Options
	optionsErr error
	// agents has one for each project that the event concerns.
	agents map[string]*agent.Agent
	// ifBroken is the answer to give should the handling fail from here on.
	ifBroken atomic.Pointer[fallback]
}

// fallback is what is left of an answer when the hook cannot do its work.
type fallback struct {
	deny bool
	answer
}

// answerInTime answers before the harness gives up, since every harness runs
// the tool when its hook is late or dies.
func (c *call) answerInTime(ctx context.Context) answer {
	ctx, cancel := context.WithTimeout(ctx, c.harness.Timeout(c.name)*2/3)
	defer cancel()
	// Until the call is understood, any edit or push may be a protected one.
	c.ifBroken.Store(&fallback{deny: c.moment == beforeTool && (len(c.tool.edits) > 0 || strings.Contains(c.tool.command, "push"))})

	done := make(chan answer, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- c.broken(fmt.Errorf("the hook crashed: %v", cause))
			}
		}()
		a, err := c.answer(ctx)
		if err != nil {
			a = c.broken(err)
		}
		done <- a
	}()
	select {
	case a := <-done:
		return a
	case <-ctx.Done():
		return c.broken(errors.New("the hook ran out of time"))
	}
}

func (c *call) answer(ctx context.Context) (answer, error) {
	switch c.moment {
	case beforeCompaction:
		return answer{context: prompt.Summariser}, nil
	case beforeTool:
		if c.tool.tooLarge {
			return answer{denial: fmt.Sprintf("Leasefence refused this call: it cannot check a command, patch or argument of more than %d MiB. Split it into smaller calls.", maxMember>>20)}, nil
		}
		return c.beforeTool(ctx)
	case beforePermission:
		return answer{granted: shell.IsOnly(c.tool.command, SafeCommands)}, nil
	case beforeModel:
		c.loadSettings()
		if err := c.reach(holder.BeforeModel); err != nil && c.harness != Gemini {
			return answer{}, err
		}
		if c.harness != Gemini {
			return c.tendLeases(ctx)
		}
		return c.beforeModel(ctx)
	case sessionStart:
		return c.sessionStart(ctx)
	default:
		return c.tendLeases(ctx)
	}
}

// tendLeases answers the events that have nothing to say without the holder's state.
func (c *call) tendLeases(ctx context.Context) (answer, error) {
	c.loadSettings()
	a, err := c.open(c.dir)
	switch {
	case err != nil:
		return answer{}, err
	case c.moment == afterTool:
		return c.afterTool(ctx, a)
	case c.moment == beforeApproval:
		return answer{}, park(ctx, a)
	case c.moment == turnEnd || c.moment == sessionEnd:
		return answer{}, endTurn(ctx, a)
	}
	news, err := takeNews(a)
	return answer{context: news}, err
}

func (c *call) broken(cause error) answer {
	f := c.ifBroken.Load()
	if f.deny {
		return answer{denial: outageText(cause)}
	}
	a := f.answer
	a.warning = "Leasefence: " + api.Printable(cause.Error())
	return a
}

func outageText(cause error) string {
	return "UNAVAILABLE: Leasefence could not check this write, so it was not made. " +
		"This is an outage, not a conflict: it says nothing about who holds what. " +
		"Do other work and try again later, or tell the user. Do not make the change by another route. Cause: " +
		api.Printable(strings.TrimPrefix(cause.Error(), string(api.CodeUnavailable)+": "))
}

func (c *call) loadSettings() {
	if c.load == nil {
		return
	}
	c.options, c.optionsErr = c.load()
	c.load = nil
	c.options.Holder = c.holder(c.options.Holder)
	c.options.Client.Timeout, c.options.Client.RetryFor = requestTimeout, retryFor
}

// open returns this holder's agent for the project that dir is in.
func (c *call) open(dir string) (*agent.Agent, error) {
	if a, ok := c.agents[dir]; ok || c.optionsErr != nil {
		return a, c.optionsErr
	}
	options := c.options
	options.Dir = dir
	a, err := agent.Open(options)
	if err == nil {
		c.agents[dir], c.agents[a.Project.Root] = a, a
	}
	return a, err
}
