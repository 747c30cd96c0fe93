package cli

import (
	"context"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/service/timeline"
)

const momentExamples = "15m or 2d ago, 14:26, 2026-01-31, or 2026-01-31T14:26:00Z"

// parseMoment reads a flag that names a time, and returns zero for none. The
// store's clock stamps the events, so "15m" counts back from that one.
func parseMoment(ctx context.Context, service *client.Client, flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if _, err := timeline.ParseMoment(text, time.Now()); err != nil {
		return time.Time{}, api.Invalidf(flag, "%v; give %s", err, momentExamples)
	}
	page, err := service.Events(ctx, api.EventsQuery{Tail: true, Limit: 1})
	if err != nil {
		return time.Time{}, err
	}
	return timeline.ParseMoment(text, page.AsOf.Local())
}
