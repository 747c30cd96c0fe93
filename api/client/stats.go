package client

import (
	"context"

	"github.com/leasefence/leasefence/api"
)

// Stats returns hold times, heartbeat gaps, waits and TTL advice.
func (c *Client) Stats(ctx context.Context, q api.StatsQuery) (api.Stats, error) {
	return get[api.Stats](ctx, c, "/v1/stats", eventValues(api.EventsQuery{Resource: q.Resource, Since: q.Since}))
}
