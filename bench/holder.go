package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// holder is one client of a lock service, with at most one lease.
type holder interface {
	acquire(resource string, wait bool) (token int64, err error)
	renew() error
	claim() error
	release() error
}

// httpHolder speaks to Leasefence, or to a peer that takes the same requests.
type httpHolder struct {
	*conn
	name string
	ttl  time.Duration
	// hollow is for the empty and synced handlers, whose replies have only a status.
	hollow bool

	resource, leaseID string
	token             int64
}

func newHTTPHolder(ctx context.Context, s *system, client string, n int) (*httpHolder, error) {
	c, err := dial(ctx, s, client)
	return &httpHolder{conn: c, name: fmt.Sprint("agent-", n), ttl: time.Minute, hollow: s.name == empty || s.name == synced}, err
}

// post requires a reply with the lease in this state.
func (h *httpHolder) post(path, state, format string, args ...any) ([]byte, error) {
	reply, err := h.call(http.MethodPost, path, fmt.Sprintf(format, args...), http.StatusOK)
	if err == nil && !h.hollow && gjson.GetBytes(reply, "state").Str != state {
		err = fmt.Errorf("%s did not leave the lease %s: %s", path, state, reply)
	}
	return reply, err
}

func (h *httpHolder) acquire(resource string, wait bool) (int64, error) {
	var waitFor time.Duration
	if wait {
		waitFor = patience
	}
	reply, err := h.post("/v1/acquire", "held", `{"resource":%q,"holder":%q,"ttl_ms":%d,"wait_ms":%d}`,
		resource, h.name, h.ttl.Milliseconds(), waitFor.Milliseconds())
	if h.hollow {
		h.token++
		return h.token, err
	}
	h.resource, h.leaseID, h.token = resource, gjson.GetBytes(reply, "lease_id").Str, gjson.GetBytes(reply, "token").Int()
	return h.token, err
}

func (h *httpHolder) renew() error {
	return h.sameToken(h.post("/v1/renew", "held", `{"lease_id":%q}`, h.leaseID))
}

func (h *httpHolder) claim() error {
	return h.sameToken(h.post("/v1/claim", "held", `{"lease_id":%q,"resource":%q,"detail":"edit"}`, h.leaseID, h.resource))
}

func (h *httpHolder) release() error {
	_, err := h.post("/v1/release", "released", `{"lease_id":%q}`, h.leaseID)
	return err
}

func (h *httpHolder) sameToken(reply []byte, err error) error {
	if err == nil && !h.hollow && gjson.GetBytes(reply, "token").Int() != h.token {
		return fmt.Errorf("the lease on %s no longer has token %d: %s", h.resource, h.token, reply)
	}
	return err
}
