package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
)

const (
	rivals, groups = 8, 4
	// keptGroup starts the names of the leases that must outlive every fault.
	keptGroup = "kept"
)

// load is clients that compete for a few resources, and one that keeps a lease.
type load struct {
	t       *testing.T
	began   time.Time
	stopped atomic.Bool
	clients sync.WaitGroup

	mu      sync.Mutex
	servers []*server
	history []request
}

func startLoad(t *testing.T, seed uint64, servers []*server) *load {
	l := &load{t: t, began: time.Now(), servers: slices.Clone(servers)}
	for i := range uint64(rivals + 1) {
		c := &caller{load: l, id: i, rand: rand.New(rand.NewPCG(seed, i))}
		turn := c.compete
		if i == rivals {
			turn = c.keep
		}
		l.clients.Go(func() {
			for !l.stopped.Load() {
				turn()
			}
		})
	}
	t.Cleanup(func() { l.stop() })
	return l
}

func (l *load) add(s *server) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.servers = append(l.servers, s)
}

func (l *load) stop() []request {
	l.stopped.Store(true)
	l.clients.Wait()
	return l.history
}

// caller is one client. It works on one lease at a time.
type caller struct {
	*load
	id, rounds uint64
	rand       *rand.Rand

	req api.AcquireRequest
	// resource is the one asked for or, of a pool, the member that the last reply was about.
	resource string
	granted  api.Grant
}

// compete takes a lease, works under it, and releases or abandons it. Half of
// the TTLs are so short that a stall lets them lapse.
func (c *caller) compete() {
	group := fmt.Sprint("r", c.rand.IntN(groups))
	ttl := []int64{100, 100, 150, 400, 1000, 1500}[c.rand.IntN(6)]
	wait := []int64{0, 0, 0, 200}[c.rand.IntN(4)]
	req := api.AcquireRequest{TTLMs: ttl, WaitMs: wait}
	switch part := []string{"", "/part"}[c.rand.IntN(2)]; c.rand.IntN(8) {
	case 0:
		req.AnyOf = []string{group + part, fmt.Sprint("r", c.rand.IntN(groups), part)}
	case 1, 2:
		req.Resource, req.Mode = readersGroup+part, []api.Mode{api.ModeShared, api.ModeShared, api.ModeExclusive}[c.rand.IntN(3)]
	default:
		req.Resource = group + part
	}
	if !c.acquire(req) {
		return
	}
	for range c.rand.IntN(3) {
		if ttl <= 150 && c.rand.IntN(8) == 0 {
			time.Sleep(time.Duration(ttl-10+c.rand.Int64N(30)) * time.Millisecond)
		}
		c.send([]verb{renew, claim, check}[c.rand.IntN(3)])
	}
	if ttl > 150 || c.rand.IntN(20) != 0 {
		c.send(release)
	}
	if c.rand.IntN(10) == 0 {
		c.send(renew)
	}
}

// keep holds a lease with an hour's TTL for as long as the service lets it.
func (c *caller) keep() {
	req := api.AcquireRequest{Resource: fmt.Sprint(keptGroup, c.rounds), TTLMs: time.Hour.Milliseconds()}
	for held := c.acquire(req); held && !c.stopped.Load(); {
		time.Sleep(20 * time.Millisecond)
		held = c.send([]verb{renew, claim, check}[c.rand.IntN(3)])
	}
}

func (c *caller) acquire(req api.AcquireRequest) bool {
	c.rounds++
	req.Holder = fmt.Sprintf("client-%d-round-%d", c.id, c.rounds)
	req.IdempotencyKey = "idempotency-" + req.Holder
	c.req, c.resource, c.granted = req, cmp.Or(req.Resource, cmp.Or(req.AnyOf...)), api.Grant{}
	return c.send(acquire)
}

// send repeats a request, at any server, until it has an answer or the load
// ends. It records every attempt, and reports whether the last succeeded.
func (c *caller) send(v verb) bool {
	r := request{
		verb: v, shared: c.req.Mode == api.ModeShared, holder: c.req.Holder, token: c.granted.Token, ttl: c.req.TTLMs, waits: c.req.WaitMs > 0,
		first: time.Since(c.began),
	}
	for pause := 10 * time.Millisecond; !c.stopped.Load(); pause = 60 * time.Millisecond {
		time.Sleep(time.Duration(c.rand.Int64N(int64(pause))))
		c.mu.Lock()
		s := c.servers[c.rand.IntN(len(c.servers))]
		c.mu.Unlock()
		service := s.client.Load()
		if service == nil {
			continue
		}
		var err error
		r.sent = time.Since(c.began)
		r.reply, err = c.attempt(service, v)
		r.answered = time.Since(c.began)
		if v == acquire && c.req.AnyOf != nil {
			c.resource = cmp.Or(r.resource, c.resource)
		}
		r.group, _, _ = strings.Cut(c.resource, "/")
		c.note(s, r, err)
		if !r.inDoubt() {
			return err == nil
		}
	}
	return false
}

func (c *caller) attempt(service *client.Client, v verb) (r reply, err error) {
	ctx, id := context.Background(), c.granted.LeaseID
	var answer api.Renewal
	switch v {
	case acquire:
		c.granted, err = service.Acquire(ctx, c.req)
		answer.Lease = c.granted.Lease
	case renew:
		answer, err = service.Renew(ctx, api.RenewRequest{LeaseID: id})
	case claim:
		answer, err = service.Claim(ctx, api.ClaimRequest{LeaseID: id, Resource: c.resource})
	case check:
		answer.Lease, err = service.Check(ctx, api.CheckRequest{Token: c.granted.Token, Resource: c.resource})
	case release:
		answer.Lease, err = service.Release(ctx, api.ReleaseRequest{LeaseID: id})
	}
	r = replyOf(answer.Lease, err)
	r.resumed = answer.Resumed
	if previous := c.granted.Previous; v == acquire && len(previous) > 0 {
		r.other = sighting{holder: previous[0].Holder, token: previous[0].Token}
	}
	return r, err
}

// isRefusal tells a server's own UNAVAILABLE from a client's that reached none.
func isRefusal(err error) bool {
	return errors.Is(err, api.ErrUnavailable) && strings.Contains(err.Error(), "the lease store cannot be used")
}

func (l *load) note(s *server, r request, err error) {
	switch {
	case r.isGrant():
		s.grants.Add(1)
	case errors.Is(err, context.DeadlineExceeded):
		l.t.Errorf("%s hung for %s", r.verb, hangAfter)
	case isRefusal(err):
		s.refusals.Add(1)
	case !slices.Contains([]api.Code{"", api.CodeHeld, api.CodeLapsed, api.CodeFenced, api.CodeUnavailable}, r.code):
		l.t.Errorf("%s: %v", r.verb, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history = append(l.history, r)
}
