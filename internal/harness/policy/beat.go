package policy

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/holder"
)

// asNews separates a refusal, which is for the model, from a failure.
func asNews(err error) (string, error) {
	switch {
	case errors.Is(err, api.ErrFenced):
		return err.Error(), nil
	case errors.Is(err, api.ErrHeld):
		return "Leasefence could not keep a lease for you. " + api.Printable(err.Error()), nil
	}
	return "", err
}

func shortestTTL(a *agent.Agent) (ttl time.Duration, holds bool) {
	held, _ := a.Held()
	for _, l := range held {
		if !holds || l.TTL() < ttl {
			ttl, holds = l.TTL(), true
		}
	}
	return ttl, holds
}

// due reports whether a lease needs a heartbeat. A clock that was set back makes it so.
func (c *call) due(a *agent.Agent) bool {
	ttl, holds := shortestTTL(a)
	age := time.Since(c.work().Marked(beatMark))
	return holds && (age < 0 || age >= ttl/holder.BeatsPerTTL)
}

// heartbeat renews the holder's leases and takes back those that are parked. A call
// that touches nothing shared does so only when it is due.
func (c *call) heartbeat(ctx context.Context, a *agent.Agent, shared bool) (string, error) {
	held, err := a.Held()
	if len(held) == 0 || (!shared && !c.due(a) && !slices.ContainsFunc(held, func(l holder.Lease) bool { return l.Parked })) {
		return "", err
	}
	asked := time.Now()
	lost, err := asNews(a.Heartbeat(ctx))
	if err != nil {
		return "", err
	}
	came, err := asNews(a.Unpark(ctx))
	if err == nil {
		c.renewed(asked)
		c.work().Unmark(awaitedMark)
	}
	return paragraphs(lost, came), err
}

func (c *call) park(ctx context.Context, a *agent.Agent) error {
	news, err := asNews(a.Park(ctx, claims(a)...))
	return errors.Join(err, keepNews(a, news))
}

// Beating puts a heartbeat on each side of a tool that Leasefence itself serves. A
// loss that the first one finds stops the call. An outage is left for the tool to
// meet, if it needs the service.
func Beating[In any](tool func(context.Context, *agent.Agent, In) (string, error)) func(context.Context, *agent.Agent, In) (string, error) {
	return func(ctx context.Context, a *agent.Agent, in In) (string, error) {
		before := a.Heartbeat(ctx)
		if errors.Is(before, api.ErrFenced) {
			return "", before
		}
		text, err := tool(ctx, a, in)
		if before != nil || err != nil {
			return text, err
		}
		if after := a.Heartbeat(ctx); errors.Is(after, api.ErrFenced) {
			return "The call itself had finished by then:\n" + text, after
		}
		return text, nil
	}
}
