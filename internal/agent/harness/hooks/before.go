package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
	"github.com/leasefence/leasefence/internal/agent/harness/shell"
)

// idleLimit is how many tool calls in a row may leave a resource untouched
// before the lease that a hook took on it is released.
const idleLimit = 10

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

	var told []string
	for _, t := range targets {
		state, denial, err := c.admit(ctx, t)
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

// admit gets the lease for an edit. It returns the state that came with a new
// lease, or else why the edit may not be made.
func (c *call) admit(ctx context.Context, t target) (state, denial string, err error) {
	a, err := c.open(t.root)
	if err != nil {
		return "", "", err
	}
	got, err := a.Acquire(ctx, agent.AcquireRequest{
		Resources: []string{t.resource.Name}, By: agent.ByHook, Purpose: "editing " + t.describe(),
	})
	switch {
	case errors.Is(err, api.ErrHeld):
		// Whatever the holder in the way does will be news to this one.
		return "", api.Printable(err.Error()) + "\n" + heldAdvice, noteLook(a, t.resource, 0)
	case errors.Is(err, api.ErrFenced):
		return "", err.Error(), nil
	case err != nil:
		return "", "", err
	}
	if len(got.View.Resources) > 0 {
		state = fmt.Sprintf("Leasefence took a lease for you. It ends with this turn, or after %d tool calls that do not touch it.\n%s", idleLimit, got.Text())
	}
	came, err := cameSinceLook(a, t.resource, got)
	if err != nil {
		return "", "", err
	}
	changed, err := changedFiles(a, t.paths)
	switch {
	case err != nil:
		return "", "", err
	case len(came) > 0:
		return "", paragraphs(cameText(t.resource, came), changed, state), nil
	case changed != "":
		return "", paragraphs(changed, state), nil
	}
	return state, "", nil
}

const heldAdvice = "This call was not made. Do other work or wait, and do not make the change by another route. " +
	"When the resource is free, read it again before you edit it."

func cameText(r api.Resource, came []api.Previous) string {
	last := slices.MaxFunc(came, func(a, b api.Previous) int { return cmp.Compare(a.Token, b.Token) })
	return fmt.Sprintf("FENCED: %q had %q (token %d) since you last looked, so this call was not made. "+
		"This is NOT a merge conflict or a flaky failure. Your plan is stale: do not simply repeat the call. "+
		"Read the state below, read the files again, and re-plan. If your goal is already met, report that and stop.",
		last.Holder, r, last.Token)
}

// changedFiles returns the refusal for the first file that is not as the
// holder last read it.
func changedFiles(a *agent.Agent, paths []string) (string, error) {
	for _, path := range paths {
		if err := files.Check(a, path); errors.Is(err, api.ErrFenced) {
			return err.Error() + " Read the file itself again before you edit it.", nil
		} else if err != nil && !errors.Is(err, api.ErrInvalid) {
			return "", err
		}
	}
	return "", nil
}

// upkeep heartbeats, counts the call, and returns what the model should know.
func (c *call) upkeep(ctx context.Context, effects shell.Effects) (string, error) {
	// A command prints a file when it starts, and may go on for minutes.
	seenErr := c.noteReads(ctx, effects.Reads)
	a, err := c.open(c.dir)
	if err != nil {
		return "", err
	}
	held, err := a.Held()
	if err != nil || len(held) == 0 {
		return "", errors.Join(seenErr, err)
	}
	news, err := heartbeat(ctx, a)
	if err != nil {
		return news, err
	}
	released, err := a.CountToolCall(ctx, c.touched(a, effects), idleLimit)
	lost, err := asNews(err)
	return paragraphs(news, lost, releasedText(released, fmt.Sprintf("after %d tool calls that did not touch it", idleLimit))), errors.Join(seenErr, err)
}
