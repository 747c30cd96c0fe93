package httpapi

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/api"
)

// namespacesPath answers in any namespace, as whoamiPath does.
const namespacesPath = "/v1/namespaces"

var timelineParameters = []string{"resource", "holder", "text", "since", "until", "after", "seen", "spans", "type", "before", "offset", "limit"}

func (h *handler) timeline(c *call) (any, error) {
	get := c.query.Get
	q := api.TimelineQuery{
		Resource: get("resource"), Holder: get("holder"), Text: get("text"), After: get("after"), Seen: get("seen"),
		Type: api.EventType(strings.ToLower(strings.TrimSpace(get("type")))), Before: get("before"),
	}
	var bad [4]error
	q.Limit, bad[0] = c.limit()
	q.Since, bad[1] = c.moment("since")
	q.Until, bad[2] = c.moment("until")
	offset, badOffset := strconv.ParseUint(cmp.Or(strings.TrimSpace(get("offset")), "0"), 10, 31)
	spans, badSpans := strconv.ParseBool(cmp.Or(strings.TrimSpace(get("spans")), "true"))
	switch q.Offset, q.NoSpans = int(offset), !spans; {
	case badOffset != nil:
		bad[3] = api.Invalidf("offset", "%.40q is not a whole number of 0 or more", get("offset"))
	case badSpans != nil:
		bad[3] = api.Invalidf("spans", "%.40q is neither true nor false", get("spans"))
	case len(c.query["type"]) > 1:
		bad[3] = api.Invalidf("type", "it is given twice")
	}
	if err := cmp.Or(bad[:]...); err != nil {
		return nil, err
	}
	return h.service.Timeline(c.ctx, c.caller, q)
}

func (h *handler) namespaces(c *call) (any, error) {
	all, err := h.service.Namespaces(c.ctx)
	readable := slices.DeleteFunc(all, func(namespace string) bool { return !c.key.In(namespace) })
	return api.NamespaceList{Namespaces: append([]string{}, readable...)}, err
}
