package prompt

import (
	"context"
	"errors"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
)

// Status returns the holder's live, timestamped status for a model's context,
// with no final newline. It renews nothing. A failure is part of the text, since
// a model that is told nothing goes on believing its summary.
func Status(ctx context.Context, a *agent.Agent) string { return Standing(ctx, a).String() }

// Standing is what Status puts into words.
func Standing(ctx context.Context, a *agent.Agent) client.Status {
	standing := client.Status{Holder: a.Holder, AsOf: time.Now().UTC(), Leases: []api.Lease{}, Parked: []string{}, Fenced: []string{}}
	status, err := a.Status(ctx)
	if err != nil {
		standing.Problem = err.Error()
		if known, ok := errors.AsType[*api.Error](a.Unread()); ok && known.Code == api.CodeFenced {
			standing.Fenced = append(standing.Fenced, known.Resource)
		}
		return standing
	}
	standing.AsOf, standing.Leases, standing.Parked, standing.Changed = status.AsOf, status.Leases, status.Parked, status.Changed
	for _, lost := range status.Lost {
		standing.Fenced = append(standing.Fenced, lost.Resource)
	}
	return standing
}
