package httpapi

import "github.com/leasefence/leasefence/api"

func (h *handler) stats(c *call) (any, error) {
	since, err := c.moment("since")
	if err != nil {
		return nil, err
	}
	return h.service.Stats(c.ctx, c.caller, api.StatsQuery{Resource: c.query.Get("resource"), Since: since})
}
