package policy

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/session"
	"github.com/leasefence/leasefence/internal/harness/prompt"
	"github.com/leasefence/leasefence/internal/harness/scrub"
	"github.com/leasefence/leasefence/internal/holder"
)

// keepNews puts the newest first, which is what survives a cut.
func keepNews(a *agent.Agent, news string) error {
	if news == "" {
		return nil
	}
	return a.Notes(func(n *holder.Harness) {
		if !strings.Contains(n.News, news) {
			n.News = api.Clip(paragraphs(news, n.News), maxText)
		}
	})
}

func (c *call) tellNews(a *agent.Agent) error {
	return a.Notes(func(n *holder.Harness) {
		c.tell(n.News)
		n.News = ""
	})
}

func (c *call) endTurn(ctx context.Context, a *agent.Agent) error {
	c.journal().Rested(c.Subagent)
	if err := c.work().End(c.Subagent, ""); err != nil || c.Subagent != "" {
		return err
	}
	// Work that outlives the turn keeps the leases, which lapse once it is over.
	if c.work().Look(time.Now()) >= session.Background || c.Delegating {
		told, err := a.Observe(ctx)
		return errors.Join(err, keepNews(a, told))
	}
	c.forgetTools()
	return release(ctx, a, claims(a), "when your last turn ended")
}

func (c *call) endSession(ctx context.Context, a *agent.Agent) error {
	if c.journal().Rested(c.Subagent); c.Subagent != "" {
		return c.work().End(c.Subagent, "")
	}
	// This comes first, since a harness gives this event little time.
	err := c.options.Sessions().Leave(c.options.Holder)
	return errors.Join(err, release(ctx, a, nil, "when your session ended"))
}

// release keeps what it has to say for the next turn, since an answer to the model
// would make this one go on.
func release(ctx context.Context, a *agent.Agent, except []api.Resource, when string) error {
	// A script may have changed a protected file under a call that skipped its hook.
	told, observeErr := a.Observe(ctx)
	released, err := a.ReleaseIdle(ctx, except...)
	lost, err := asNews(err)
	var names []string
	for _, l := range released {
		names = append(names, l.Resources...)
	}
	if names != nil {
		told = paragraphs(told, "Leasefence released your lease on "+holder.Quote(names)+" "+when+".")
	}
	return errors.Join(observeErr, err, a.Reach(holder.TurnEnd, ""), keepNews(a, paragraphs(lost, told)))
}

const unknownStatus = "Leasefence could not confirm your leases, so assume that you hold none, whatever a summary says."

// beforeRequest takes the claims out of a compaction summary, and adds the truth.
func (c *call) beforeRequest(ctx context.Context) error {
	a, err := c.open(c.Dir)
	var resources []string
	if err == nil {
		resources, err = a.Project.Listed(), c.sendMessage(a)
	}
	if c.Summary == "" {
		return err
	}
	summary := scrub.Claims(c.Summary, c.options.Holder, resources...)
	if c.amend(func(a *Answer) { a.Summary = summary.WithStatus(unknownStatus) }); err != nil {
		return err
	}
	status, err := steadyStatus(a, prompt.Status(ctx, a))
	c.amend(func(a *Answer) { a.Summary = summary.WithStatus(status) })
	return err
}

// steadyStatus repeats the last status while only its times would differ. The
// summary opens every request, and any change to it voids the prompt cache.
func steadyStatus(a *agent.Agent, status string) (string, error) {
	times := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	err := a.Notes(func(n *holder.Harness) {
		if times.ReplaceAllString(n.Status, "") != times.ReplaceAllString(status, "") {
			n.Status = status
		}
		status = n.Status
	})
	return status, err
}
