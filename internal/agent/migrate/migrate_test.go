package migrate_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/migrate"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// pauseAfterClaim runs meanwhile between a claim's 200 and the write.
type pauseAfterClaim struct{ meanwhile func() }

func (p *pauseAfterClaim) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(req)
	if err == nil && reply.StatusCode == http.StatusOK && req.URL.Path == "/v1/claim" && p.meanwhile != nil {
		p.meanwhile()
	}
	return reply, err
}

// migrator returns a holder whose 0042 creates invoices with that column.
func migrator(t *testing.T, s *testserver.Server, db *testdb.DB, holder, column string, transport http.RoundTripper) *agent.Agent {
	t.Helper()
	root := t.TempDir()
	if err := errors.Join(
		os.Mkdir(filepath.Join(root, "db"), 0o700),
		os.WriteFile(filepath.Join(root, ".leasefence.yaml"), []byte("resources: [{name: db, database: {url_env: DB, dir: db}}]"), 0o600),
		os.WriteFile(filepath.Join(root, "db", "0042_invoices.sql"),
			[]byte("CREATE TABLE invoices ("+column+" text);\n-- migrate:down\nDROP TABLE invoices;"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	a, err := agent.Open(agent.Options{
		Client: client.Config{URLs: []string{s.URL}, HTTPClient: &http.Client{Transport: transport}},
		Holder: holder, StateDir: t.TempDir(), Dir: root, Getenv: func(name string) string { return map[string]string{"DB": db.URL}[name] },
	})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestDatabaseRefusesAStaleHolderWhoseClaimWasAnswered(t *testing.T) {
	for name, c := range map[string]struct {
		columnOfB string
		bWrites   bool
		want      string
	}{
		"before B has written": {"of_b", false, "of_a"},
		"after B has written":  {"of_b", true, "of_b"},
		"after B has failed":   {"of_a", true, "of_a"},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.DB) {
				ctx, s, pause := t.Context(), testserver.Start(t), &pauseAfterClaim{}
				a, b := migrator(t, s, db, "agent-A", "of_a", pause), migrator(t, s, db, "agent-B", c.columnOfB, nil)
				acquireDatabase(t, a)
				if _, err := migrate.Migrate(ctx, a, migrate.Request{}); err != nil {
					t.Fatal(err)
				}
				pause.meanwhile = func() {
					s.Advance(time.Hour)
					acquireDatabase(t, b)
					if c.bWrites {
						writeAsB(t, b, c.columnOfB == "of_a")
					}
				}
				_, err := migrate.Migrate(ctx, a, migrate.Request{Action: migrate.Rollback, Version: "0042"})
				if !errors.Is(err, api.ErrFenced) || !strings.Contains(err.Error(), "The database itself refused it") {
					t.Fatalf("A's rollback: %v", err)
				}
				if got := db.Columns("invoices"); !slices.Equal(got, []string{c.want}) {
					t.Errorf("invoices has %v, want %s", got, c.want)
				}
				if a.Unread() == nil {
					t.Error("A may go on without reading the state")
				}
			})
		})
	}
}

func acquireDatabase(t *testing.T, a *agent.Agent) {
	if _, err := a.Acquire(t.Context(), agent.AcquireRequest{Resources: []string{"db"}, TTL: 30 * time.Minute}); err != nil {
		t.Error(err)
	}
}

// writeAsB takes over A's 0042, or applies a migration that fails.
func writeAsB(t *testing.T, b *agent.Agent, broken bool) {
	req := migrate.Request{Action: migrate.Reapply, Version: "42", TakeOver: true}
	if broken {
		req = migrate.Request{}
		if err := os.WriteFile(filepath.Join(b.Project.Root, "db", "0043_broken.sql"), []byte("DROP TABLE nowhere;"), 0o600); err != nil {
			t.Error(err)
		}
	}
	if _, err := migrate.Migrate(t.Context(), b, req); broken != (err != nil) || broken && !strings.Contains(err.Error(), "0043_broken.sql:1") {
		t.Errorf("B's write: %v", err)
	}
}
