//go:build unix

package pauses

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
)

// counterPath is where a team's own service has the counter, for GET and PUT.
// Unguarded, that service checks the token and the secret of each, and no more.
const counterPath = "/counter"

type ownService = func(leases *client.Client, guarded bool) http.Handler

// inMemory keeps the counter in the service's process, behind the middleware.
func inMemory() (func() string, ownService) {
	var tally atomic.Value
	tally.Store("")
	read := func() string { return tally.Load().(string) }
	store := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		} else if r.Method == http.MethodPut {
			tally.Store(string(body))
		} else {
			_, _ = io.WriteString(w, read())
		}
	})
	return read, func(leases *client.Client, guarded bool) http.Handler {
		if guarded {
			return leases.NewGate().Middleware(func(*http.Request) string { return counterName })(store)
		}
		return checked(leases, func(w http.ResponseWriter, r *http.Request, _ api.Token) error {
			store(w, r)
			return nil
		})
	}
}

// inTable keeps it in PostgreSQL, behind the manual's statement.
func inTable(t *testing.T) (func() string, ownService) {
	db, statements := testdb.Postgres(t), testkit.CodeBlocks(t, "docs/write-paths.md", "sql")
	db.Exec(statements[0])
	db.Exec("CREATE TABLE counter AS SELECT ''::text AS tally")
	return func() string { return db.Strings("SELECT tally FROM counter")[0] }, func(leases *client.Client, guarded bool) http.Handler {
		return checked(leases, func(w http.ResponseWriter, r *http.Request, token api.Token) error {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return err
			}
			tx, err := db.Pool.BeginTx(r.Context(), nil)
			if err != nil {
				return err
			}
			defer func() { _ = tx.Rollback() }()
			if guarded {
				if err := raiseFence(r.Context(), tx, statements[1], token); err != nil {
					return err
				}
			}
			var tally string
			if r.Method == http.MethodPut {
				_, err = tx.ExecContext(r.Context(), setTally, string(body))
			} else {
				err = tx.QueryRowContext(r.Context(), "SELECT tally FROM counter").Scan(&tally)
			}
			if err = errors.Join(err, tx.Commit()); err == nil {
				_, _ = io.WriteString(w, tally)
			}
			return err
		})
	}
}

func raiseFence(ctx context.Context, tx *sql.Tx, statement string, token api.Token) error {
	var highest api.Token
	err := tx.QueryRowContext(ctx, statement, counterName, int64(token)).Scan(&highest)
	if err == nil && highest != token {
		return api.Fenced(api.Refusal{Reason: api.ReasonSuperseded, Resource: counterName, Token: token, CurrentToken: highest})
	}
	return err
}

func checked(leases *client.Client, serve func(http.ResponseWriter, *http.Request, api.Token) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req, err := api.CheckFromHeader(counterName, r.Header)
		if err == nil {
			_, err = leases.Check(r.Context(), req)
		}
		if err == nil {
			err = serve(w, r, req.Token)
		}
		if err != nil {
			problem, ok := errors.AsType[*api.Error](err)
			if !ok {
				problem = api.Errorf(api.CodeUnavailable, "%v", err)
			}
			w.WriteHeader(problem.Status)
			_ = json.NewEncoder(w).Encode(problem)
		}
	})
}

// writerKey has the member whose PUT is being served.
type writerKey struct{}

// stallAfterCheck now and then stops a writer, and its request inside the team's
// service, just as the check has passed.
type stallAfterCheck struct{}

func (stallAfterCheck) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := http.DefaultTransport.RoundTrip(r)
	m, writing := r.Context().Value(writerKey{}).(*member)
	if writing && err == nil && answer.StatusCode == http.StatusOK && !m.claimed.Swap(true) && m.roll(claimsPerPause) == 0 {
		m.pause()
		for m.stopped.Load() && m.ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return answer, err
}

// updateThroughService is the same whether or not the team's service is guarded.
func (w *worker) updateThroughService(ctx context.Context, id string) error {
	leases := w.agent.Service
	grant, err := leases.Acquire(ctx, api.AcquireRequest{Resource: w.resource, Holder: w.Holder, TTLMs: ttl.Milliseconds(), WaitMs: waitInLine.Milliseconds()})
	if err != nil {
		return w.report(ctx, id, err)
	}
	defer func() { _, _ = leases.Release(ctx, api.ReleaseRequest{LeaseID: grant.LeaseID}) }()
	defer heartbeat(func() { _, _ = leases.Renew(ctx, api.RenewRequest{LeaseID: grant.LeaseID}) })()
	tally, err := w.callService(ctx, http.MethodGet, "", grant)
	if err == nil {
		_, err = w.callService(ctx, http.MethodPut, tally+id+"\n", grant)
	}
	return w.report(ctx, id, err)
}

func (w *worker) callService(ctx context.Context, method, body string, grant api.Grant) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, w.URL+counterPath, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set(api.TokenHeader, grant.Token.String())
	request.Header.Set(api.SecretHeader, grant.Secret)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = answer.Body.Close() }()
	reply, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode == http.StatusOK {
		return string(reply), err
	}
	problem := new(api.Error)
	if err := json.Unmarshal(reply, problem); err != nil {
		return "", err
	}
	return "", problem
}
