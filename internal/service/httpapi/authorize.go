package httpapi

import (
	"errors"
	"net/http"

	"github.com/leasefence/leasefence/api"
)

// authorizeRoute is the check for reverse proxies. It is listed as a GET, and
// answers to any method, since some proxies pass on that of their client.
func (h *handler) authorizeRoute() route {
	return route{http.MethodGet, "/v1/authorize", api.RoleReader, []string{"resource"}, h.authorize}
}

// authorize gives every refusal the status 403, since nginx takes any other for a
// fault of its own. The body's code still tells an outage from FENCED.
func (h *handler) authorize(c *call) (any, error) {
	var lease api.Lease
	req, err := api.CheckFromHeader(c.query.Get("resource"), c.r.Header)
	if err == nil {
		lease, err = h.service.Check(c.ctx, c.caller, req)
	}
	if problem, ok := errors.AsType[*api.Error](err); ok {
		refusal := *problem
		return nil, refusal.WithStatus(http.StatusForbidden)
	}
	return lease, err
}
