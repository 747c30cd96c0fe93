package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/service/duration"
)

// showQueue keeps one line of a terminal up to date with who is ahead of a
// waiting acquire, and returns the function that clears it. Off a terminal it
// prints nothing, since a model would only pay for the text.
func showQueue(ctx context.Context, a *agent.Agent, req agent.AcquireRequest) (done func()) {
	terminal := int(os.Stderr.Fd())
	resources, err := a.Project.Names(req.Resources)
	if req.Wait == 0 || err != nil || !term.IsTerminal(terminal) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		const rewind = "\r\x1b[K"
		began, shown := time.Now(), false
		for ticks := time.Tick(500 * time.Millisecond); ctx.Err() == nil; {
			select {
			case <-ticks:
			case <-ctx.Done():
			}
			if ahead := whoIsAhead(ctx, a, resources); ahead != "" {
				line := fmt.Sprintf("Waiting %s of %s: %s", duration.Format(time.Since(began).Truncate(time.Second)), duration.Format(req.Wait), ahead)
				if width, _, err := term.GetSize(terminal); err == nil && width > 1 {
					line = api.Clip(line, width-1)
				}
				fmt.Fprint(os.Stderr, rewind, line)
				shown = true
			}
		}
		if shown {
			fmt.Fprint(os.Stderr, rewind)
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// whoIsAhead describes the first resource that others hold or are waiting for.
func whoIsAhead(ctx context.Context, a *agent.Agent, resources []api.Resource) string {
	for _, resource := range resources {
		state, err := a.Service.State(ctx, resource.Name)
		if err != nil {
			return ""
		}
		var ahead []string
		for _, l := range state.Leases {
			if l.State == api.StateHeld && l.Holder != a.Holder {
				ahead = append(ahead, fmt.Sprintf("%s has held %s for %s (%s left)", l.Holder, state.Resource,
					duration.Format(l.AsOf.Sub(l.GrantedAt)), duration.Format(l.ExpiresAt.Sub(l.AsOf))))
			}
		}
		if own := slices.IndexFunc(state.Waiters, func(w api.Waiter) bool { return w.Holder == a.Holder }); own >= 0 {
			state.Waiters = state.Waiters[:own]
		}
		for _, w := range state.Waiters {
			ahead = append(ahead, fmt.Sprintf("%s has waited %s", w.Holder, duration.Format(state.AsOf.Sub(w.Since))))
		}
		if len(ahead) > 0 {
			return api.Printable(strings.Join(ahead, "; "))
		}
	}
	return ""
}
