package database

import (
	"context"
	"fmt"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/guard/database/triggers"
	"github.com/leasefence/leasefence/internal/migration"
	"github.com/leasefence/leasefence/internal/migration/runner"
)

// Bypass is a recorded change that carried no token.
type Bypass struct {
	// Table is where it is recorded.
	Table   string `json:"table"`
	Version string `json:"version"`
	// At is zero if the table keeps no time. A time with no zone is read as UTC.
	At time.Time `json:"at,omitzero"`
}

func (b Bypass) String() string {
	return fmt.Sprintf("version %.100q is in %s with no token", b.Version, api.Printable(b.Table))
}

// Bypasses returns the changes that went around the guard, as far as the
// database has them: our records with no token, and other tools' versions that
// no run reported, the triggers did not see, and no baseline adopted. Bare DDL leaves no trace,
// and what a tool applied before the first lease went around none.
func (g *Guard) Bypasses(ctx context.Context) ([]Bypass, error) {
	found, err := g.contents(ctx)
	var bypasses []Bypass
	for _, r := range found.history {
		if r.Token == 0 {
			bypasses = append(bypasses, Bypass{Table: g.Qualified("schema_migrations"), Version: r.Key(), At: r.AppliedAt})
		}
	}
	for _, v := range found.Versions {
		n, unnumbered := migration.ParseVersion(v.Version)
		if r, ok := found.history.Find(n); v.Holder == "" && !v.Inherited && (unnumbered != nil || !ok || r.State != runner.StateAdopted) {
			bypasses = append(bypasses, Bypass{Table: v.Table, Version: v.Version, At: v.AppliedAt})
		}
	}
	return bypasses, err
}

// TriggerRefusals reads what the triggers have refused since the last seal.
func (g *Guard) TriggerRefusals(ctx context.Context) (r triggers.Refusals, err error) {
	err = g.InspectServer(ctx, func(ctx context.Context, c *server.Conn) (err error) {
		r, err = triggers.ReadRefusals(ctx, c)
		return err
	})
	return r, err
}
