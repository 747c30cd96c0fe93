package client

import (
	"context"
	"net/http"

	"github.com/leasefence/leasefence/api"
)

// Ready describes the service, or is UNAVAILABLE if it cannot record a grant.
func (c *Client) Ready(ctx context.Context) (api.Readiness, error) {
	return get[api.Readiness](ctx, c, "/readyz", nil)
}

// Whoami returns what the client's API key may do.
func (c *Client) Whoami(ctx context.Context) (api.Identity, error) {
	return get[api.Identity](ctx, c, "/v1/whoami", nil)
}

// Backup has the service copy its embedded store, on its own machine.
func (c *Client) Backup(ctx context.Context) (api.Backup, error) {
	return do[api.Backup](ctx, c, call{method: http.MethodPost, path: "/v1/backup", once: true})
}
