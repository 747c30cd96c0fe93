package sql

import (
	"context"
	"fmt"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
)

// Sealed is a resource's agent_fence row. Its token is zero if there is none.
type Sealed struct {
	Namespace string    `json:"namespace"`
	Token     api.Token `json:"token"`
	Holder    string    `json:"holder"`
	digest    string
}

func (s *session) sealed(ctx context.Context) (Sealed, error) {
	var row Sealed
	err := s.scan(ctx, "SELECT namespace, token, holder, secret_digest FROM {}agent_fence WHERE resource = ?",
		[]any{s.cfg.Resource.Key}, &row.Namespace, &row.Token, &row.Holder, &row.digest)
	return row, err
}

// admit reads the row and refuses a fence that it outranks. Tokens are compared
// here because MySQL reports no changed row for a token written twice.
func (s *session) admit(ctx context.Context, fence guard.Fence) (Sealed, error) {
	row, err := s.sealed(ctx)
	refusal := api.Refusal{Resource: s.cfg.Resource.Name, Token: fence.Token, CurrentToken: row.Token, CurrentHolder: row.Holder}
	switch {
	case err != nil || row.Token == 0:
		return row, err
	case row.Namespace != fence.Namespace:
		return row, api.Invalidf("namespace", "%q in %s is fenced in the namespace %q, and tokens of %q do not compare with it; use that namespace",
			s.cfg.Resource, s.traits.address, row.Namespace, fence.Namespace)
	case row.Token > fence.Token:
		refusal.Reason = api.ReasonSuperseded
		return row, api.Fenced(refusal, "The database itself refused it.")
	case row.Token == fence.Token && row.digest != fence.Digest():
		refusal.Reason = api.ReasonUnknown
		return row, api.Fenced(refusal, "The database was sealed with that token by another lease.")
	}
	return row, nil
}

// Seal implements guard.Guard. An older holder that still has the lock after
// the grace period loses its connection, and with it its transaction.
func (g *Guard) Seal(ctx context.Context, fence guard.Fence) error {
	if fence.Token <= 0 {
		return api.Invalidf("token", "a seal needs a lease's token")
	}
	s, err := g.connect(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	// The lock's own limit comes first, and explains itself better.
	ctx, cancel := context.WithTimeout(ctx, 2*g.cfg.Patience+time.Minute)
	defer cancel()
	if err := s.prepare(ctx); err != nil {
		return err
	}
	if row, err := s.admit(ctx, fence); err != nil || row.Token == fence.Token {
		return err
	}
	row, err := s.lock(ctx, fence, false)
	if err != nil || row.Token == fence.Token {
		return err
	}
	write := "UPDATE {}agent_fence SET namespace = ?, token = ?, holder = ?, secret_digest = ? WHERE resource = ?"
	if row.Token == 0 {
		write = "INSERT INTO {}agent_fence (namespace, token, holder, secret_digest, resource) VALUES (?, ?, ?, ?, ?)"
	}
	if err := s.exec(ctx, write, fence.Namespace, int64(fence.Token), fence.Holder, fence.Digest(), g.cfg.Resource.Key); err != nil {
		return err
	}
	return s.exec(ctx, "COMMIT")
}

// lock takes the resource's lock in a new transaction, and returns the row as
// it is under that lock. It polls: a sealer that blocks would deadlock with
// CREATE INDEX CONCURRENTLY, which waits for every older transaction.
func (s *session) lock(ctx context.Context, fence guard.Fence, keep bool) (Sealed, error) {
	var obstacle error
	for start := time.Now(); ; {
		locked, err := s.system.tryLock(ctx, s, keep)
		if err != nil {
			return Sealed{}, err
		}
		if locked {
			return s.admit(ctx, fence)
		}
		// Listed before the row is read, so that a holder who seals in between is not on the list.
		holders, err := s.system.lockHolders(ctx, s)
		if err != nil {
			return Sealed{}, err
		}
		row, err := s.admit(ctx, fence)
		switch waited := time.Since(start); {
		case err != nil:
			return row, err
		case waited > s.cfg.Patience:
			return row, s.busy(row, obstacle)
		case waited > s.cfg.Grace && row.Token < fence.Token:
			for _, id := range holders {
				obstacle = s.exec(ctx, fmt.Sprintf(s.traits.endConnection, id))
			}
		}
	}
}

func (s *session) busy(row Sealed, obstacle error) error {
	why := "It may be building an index concurrently, or be a stopped process; try again when it has ended."
	switch {
	case obstacle != nil:
		why = fmt.Sprintf("Ending that connection failed: %v", obstacle)
	case s.traits.endConnection == "":
		why = "SQLite cannot evict a writer: let that process finish, or end it."
	}
	return api.Errorf(api.CodeUnavailable, "another connection has held the lock of %q in %s for over %s (sealed with token %d by %q). %s",
		s.cfg.Resource, s.traits.address, s.cfg.Patience, row.Token, row.Holder, why)
}

// enter opens a session that holds the lock, in a transaction, with the row at
// exactly this fence. No seal can pass until the lock is released.
func (g *Guard) enter(ctx context.Context, fence guard.Fence, keep bool) (*session, error) {
	s, err := g.connect(ctx)
	if err != nil {
		return nil, err
	}
	row, err := s.lock(ctx, fence, keep)
	if err == nil && row.Token != fence.Token {
		err = api.Errorf(api.CodeUnavailable, "the fence in %s went back to token %d a moment ago, as when a dump is restored; try again", g.Address(), row.Token)
	}
	if err == nil {
		err = g.system.present(ctx, s, fence, keep)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// Highest implements guard.Guard. It covers every resource in the database.
func (g *Guard) Highest(ctx context.Context, namespace string) (api.Token, error) {
	var highest api.Token
	err := g.inspect(ctx, func(ctx context.Context, s *session) error {
		if ready, err := s.ready(ctx); err != nil || !ready {
			return err
		}
		return s.scan(ctx, "SELECT COALESCE(MAX(token), 0) FROM {}agent_fence WHERE namespace = ?", []any{namespace}, &highest)
	})
	return highest, err
}
