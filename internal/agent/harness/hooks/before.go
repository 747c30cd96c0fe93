package hooks

import (
	"context"
	"errors"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
	"github.com/leasefence/leasefence/internal/agent/harness/shell"
	"github.com/leasefence/leasefence/internal/holder"
)

func (c *call) effects(ctx context.Context) shell.Effects {
	if c.tool.command == "" {
		return shell.Effects{}
	}
	return shell.Analyze(ctx, c.tool.command, c.tool.dir)
}

func (c *call) beforeTool(ctx context.Context) (answer, error) {
	effects := c.effects(ctx)
	c.ifBroken.Store(&fallback{deny: len(c.tool.edits)+len(effects.Writes)+len(effects.Pushes) > 0})
	if refusal, err := c.refusePush(effects); refusal != "" || err != nil {
		return answer{denial: refusal}, err
	}
	targets, err := c.written(effects)
	if err != nil {
		return answer{}, err
	}
	c.ifBroken.Store(&fallback{deny: len(targets) > 0})
	c.loadSettings()
	input, err := c.inputWithHolder(effects)
	if err != nil {
		return answer{}, err
	}
	c.ifBroken.Store(&fallback{deny: len(targets) > 0, answer: answer{input: input}})

	if err := c.reach(holder.BeforeTool); err != nil {
		return answer{}, err
	}
	var told []string
	for _, t := range targets {
		state, denial, err := c.lease(ctx, t)
		if denial != "" || err != nil {
			return answer{denial: paragraphs(append([]string{denial}, told...)...)}, err
		}
		told = append(told, state)
	}
	// The write is cleared, and what is left is only upkeep.
	a := answer{input: input, context: paragraphs(told...)}
	c.ifBroken.Store(&fallback{answer: a})
	news, err := c.upkeep(ctx, effects)
	if refusal := c.refuseNewName(effects); refusal != "" {
		return answer{denial: refusal}, nil
	}
	a.context = paragraphs(news, a.context)
	if !c.harness.speaksBeforeTool && a.context != "" {
		err, a.context = errors.Join(err, c.keepNews(a.context)), ""
	}
	c.ifBroken.Store(&fallback{answer: a})
	return a, err
}

// reach tells the rule book where the harness is in its loop.
func (c *call) reach(moment holder.Moment) error {
	a, err := c.open(c.dir)
	if err != nil {
		return err
	}
	return a.Reach(moment)
}

// lease asks for an edit. It returns the state that came with a new lease, or else
// why the edit may not be made.
func (c *call) lease(ctx context.Context, t target) (state, denial string, err error) {
	a, err := c.open(t.root)
	if err != nil {
		return "", "", err
	}
	if t.root != c.agents[c.dir].Project.Root {
		// Another project may have another namespace, and so another state.
		if err := a.Reach(holder.BeforeTool); err != nil {
			return "", "", err
		}
	}
	got, err := a.Edit(ctx, t.resource, "editing "+t.describe())
	if len(got.View.Resources) > 0 {
		state = "Leasefence took a lease for you, until this turn ends.\n" + got.Text()
	}
	switch {
	case errors.Is(err, api.ErrHeld):
		return "", api.Printable(err.Error()) + "\n" + heldAdvice, nil
	case errors.Is(err, api.ErrFenced):
		return "", paragraphs(err.Error(), state), nil
	case err != nil:
		return "", "", err
	}
	changed, err := changedFiles(a, t.paths)
	if changed != "" {
		return "", paragraphs(changed, state), nil
	}
	return state, "", err
}

const heldAdvice = "This call was not made. Do other work or wait, and do not make the change by another route. " +
	"When the resource is free, read it again before you edit it."

// changedFiles returns the refusal for the first file that is not as the
// holder last read it.
func changedFiles(a *agent.Agent, paths []string) (string, error) {
	for _, path := range paths {
		if err := files.Check(a, path); errors.Is(err, api.ErrFenced) {
			return err.Error() + " Read it with your own read tool or with that command before you edit it: what other shell commands print does not count.", nil
		} else if err != nil && !errors.Is(err, api.ErrInvalid) {
			return "", err
		}
	}
	return "", nil
}

// upkeep heartbeats, and returns what the model should know.
func (c *call) upkeep(ctx context.Context, effects shell.Effects) (string, error) {
	// A command prints a file when it starts, and may go on for minutes.
	seenErr := c.noteReads(ctx, effects.Reads, holder.GuessedRead)
	a, err := c.open(c.dir)
	if err != nil {
		return "", err
	}
	news, err := heartbeat(ctx, a)
	return news, errors.Join(seenErr, err)
}
