package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/guard/database/tables"
	"github.com/leasefence/leasefence/internal/guard/database/triggers"
)

// The proxy marks a session and then asks the service. A seal comes after the next grant,
// and then reads the marks. So a stale session is either refused or ended, and a proxy
// that is frozen at any point holds up nobody.

// Seal implements guard.Guard. It creates nothing.
func (g *Guard) Seal(ctx context.Context, fence guard.Fence) error {
	_, err := g.SealAndTell(ctx, fence)
	return err
}

// SealAndTell implements guard.Teller. A holder whose session was ended may never wake to tell.
func (g *Guard) SealAndTell(ctx context.Context, fence guard.Fence) (refusals []guard.Refusal, err error) {
	if fence.Token <= 0 {
		return nil, api.Invalidf("token", "a seal needs a lease's token")
	}
	// Each wait has a limit of its own, which explains itself better than the look's.
	ctx, cancel := context.WithTimeout(ctx, 3*g.Patience+time.Minute)
	defer cancel()
	ended, ready := map[int64]api.Token{}, false
	defer func() { refusals = append(refusals, endedSessions(ended)...) }()
	on := func(step func(s *tables.Session) error) error {
		return g.InspectServer(ctx, func(_ context.Context, c *server.Conn) error {
			s := g.On(c)
			s.Ended = ended
			return step(s)
		})
	}
	var prepared []server.Prepared
	err = on(func(s *tables.Session) (err error) {
		if err = g.endStale(ctx, s, fence); err == nil {
			prepared, err = s.Prepared(ctx, fence.Namespace)
		}
		if err == nil {
			ready, err = s.Ready(ctx)
		}
		return err
	})
	// A prepared transaction may hold the lock of our tables.
	if refusals = g.rollBack(ctx, fence, prepared); err != nil || !ready {
		return refusals, err
	}
	err = on(func(s *tables.Session) (err error) {
		if err = s.Seal(ctx, fence); err == nil {
			refusals = append(refusals, triggers.TakeRefusals(ctx, s.Conn)...)
		}
		return err
	})
	return refusals, err
}

var errStillThere = errors.New("a session is still there")

// endStale returns once every session of an earlier lease is gone.
func (g *Guard) endStale(ctx context.Context, s *tables.Session, fence guard.Fence) error {
	var left server.Session
	var obstacle error
	start, pauses := time.Now(), &backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, MaxInterval: time.Second / 4}
	_, err := backoff.Retry(ctx, func() (any, error) {
		stale, err := g.staleSessions(ctx, s.Conn, fence)
		if err != nil || stale == nil {
			return nil, backoff.Permanent(err)
		}
		left, obstacle = stale[0], nil
		for _, session := range stale {
			if err := s.End(ctx, session); err != nil {
				left, obstacle = session, err
			} else {
				s.Ended[session.ID] = session.Token
			}
		}
		// MariaDB refuses only while the session is inside another user's trigger.
		if obstacle != nil && (time.Since(start) > g.Grace || !server.Answered(obstacle)) {
			return nil, backoff.Permanent(errStillThere)
		}
		return nil, errStillThere
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(g.Patience))
	if !errors.Is(err, errStillThere) {
		return err
	}
	delete(s.Ended, left.ID)
	why := "It may be building an index concurrently, or rolling back; try again when it has ended."
	if obstacle != nil {
		why = fmt.Sprintf("Ending it failed: %v. It is another user's, or is inside another user's trigger. %s", obstacle, g.ReachAdvice)
	}
	return api.Errorf(api.CodeUnavailable, "the database %s is not fenced yet: an earlier holder (token %d) still has session %d there. %s",
		g.Address, left.Token, left.ID, why)
}

// staleSessions is FENCED if a later lease has a session. A holder's own leases do not
// fence each other, and nor do readers.
func (g *Guard) staleSessions(ctx context.Context, c *server.Conn, fence guard.Fence) (stale []server.Session, _ error) {
	sessions, err := c.Marked(ctx, fence.Namespace)
	for _, s := range sessions {
		switch {
		case s.Mark == server.MarkOf(fence), s.Shared && fence.Shared, slices.Contains(fence.Beside, s.Token):
		case s.Token > fence.Token, s.Token == fence.Token && fence.Shared:
			return nil, api.Fenced(api.Refusal{Reason: api.ReasonSuperseded, Resource: g.Resource.Name, Token: fence.Token, CurrentToken: s.Token},
				"A later lease has a session in the database.")
		default:
			stale = append(stale, s)
		}
	}
	return stale, err
}

// endedSessions has one refusal for each lease whose sessions the seal ended.
func endedSessions(ended map[int64]api.Token) (refusals []guard.Refusal) {
	sessions := map[api.Token]int{}
	for _, token := range ended {
		sessions[token]++
	}
	for _, token := range slices.Sorted(maps.Keys(sessions)) {
		noun := "sessions"
		if sessions[token] == 1 {
			noun = "session"
		}
		refusals = append(refusals, guard.Refusal{Token: token, Reason: api.ReasonSuperseded, Detail: fmt.Sprintf(
			"ended %d %s of token %d in the database", sessions[token], noun, token)})
	}
	return refusals
}

// Highest implements guard.Guard. It covers every resource in the database.
func (g *Guard) Highest(ctx context.Context, namespace string) (highest api.Token, err error) {
	err = g.InspectServer(ctx, func(ctx context.Context, c *server.Conn) error {
		ready, err := g.On(c).Ready(ctx)
		if ready {
			err = c.Scan(ctx, "SELECT COALESCE(MAX(token), 0) FROM {}agent_fence WHERE namespace = ?", []any{namespace}, &highest)
		}
		sessions, unlisted := c.Marked(ctx, namespace)
		for _, s := range sessions {
			highest = max(highest, s.Token)
		}
		return cmp.Or(err, unlisted)
	})
	return highest, err
}
