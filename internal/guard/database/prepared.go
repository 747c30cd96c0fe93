package database

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/server"
)

// rollBack undoes the transactions that lost leases have prepared. One of a lease that was released
// may be meant for a later command to commit, so it takes the history's word that a lease was lost.
func (g *Guard) rollBack(ctx context.Context, fence guard.Fence, prepared []server.Prepared) (refusals []guard.Refusal) {
	leases := sync.OnceValue(func() []api.Event { return g.history(ctx, g.Name(ctx), api.EventGrant, api.EventRelease) })
	for _, p := range prepared {
		if p.Token == 0 || p.Token >= fence.Token || p.Shared && fence.Shared || slices.Contains(fence.Beside, p.Token) {
			continue
		}
		lost := false
		for _, e := range leases() {
			if e.Token == p.Token {
				lost = e.Type == api.EventGrant
			}
		}
		// One that only another user may roll back is named, like a stranger's.
		if lost && g.Inspect(ctx, func(ctx context.Context, c *server.Conn) error { return c.RollBack(ctx, p) }) == nil {
			refusals = append(refusals, guard.Refusal{Token: p.Token, Reason: api.ReasonSuperseded,
				Detail: fmt.Sprintf("rolled back the prepared transaction %q of token %d in the database", p.Name, p.Token)})
		}
	}
	return refusals
}

// preparedLines tell of those that a seal leaves alone.
func preparedLines(prepared []server.Prepared) (lines []string) {
	for _, p := range prepared[:min(len(prepared), catalog.MaxListed)] {
		lines = append(lines, fmt.Sprintf("the prepared transaction %q can still be committed, and keeps its locks. "+
			"If an earlier holder's tool left it, end it with ROLLBACK PREPARED", p.Name))
	}
	return lines
}
