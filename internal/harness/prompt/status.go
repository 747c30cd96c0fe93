package prompt

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
)

// Status returns the holder's live, timestamped status for a model's context,
// with no final newline. It renews nothing. A failure is part of the text, since
// a model that is told nothing goes on believing its summary.
func Status(ctx context.Context, a *agent.Agent) string {
	status, err := a.Status(ctx)
	if err == nil {
		return strings.TrimSuffix(status.Text(), "\n")
	}
	unknown := client.Status{Holder: a.Holder, AsOf: time.Now(), Problem: err.Error()}
	if known, ok := errors.AsType[*api.Error](a.Unread()); ok && known.Code == api.CodeFenced {
		unknown.Fenced = []string{known.Resource}
	}
	return unknown.String()
}
