package database

import (
	"context"
	"errors"

	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/guard/database/tables"
	"github.com/leasefence/leasefence/internal/guard/database/triggers"
	"github.com/leasefence/leasefence/internal/migration/runner"
)

// contents is everything that the database knows about its migrations.
type contents struct {
	catalog.Found
	absent   bool
	fence    tables.Rows
	history  runner.History
	prepared []server.Prepared
}

func (g *Guard) contents(ctx context.Context) (found contents, err error) {
	err = g.InspectServer(ctx, func(ctx context.Context, c *server.Conn) (err error) {
		if found.absent = c.Absent; c.Absent {
			return nil
		}
		installed, err := triggers.Find(ctx, c)
		if err != nil {
			return err
		}
		if found.Found, err = catalog.ReadVersions(ctx, c, installed.Watched); err != nil {
			return err
		}
		if found.prepared, err = c.Prepared(ctx, ""); err != nil {
			return err
		}
		s := g.On(c)
		if ready, err := s.Ready(ctx); err != nil || !ready {
			return err
		}
		if found.fence, err = s.Rows(ctx); err != nil {
			return err
		}
		if found.history, err = runner.ReadHistory(ctx, s); err != nil {
			return err
		}
		return errors.Join(creditStored(ctx, c, found.Versions), installed.Witness(ctx, c, found.Versions))
	})
	g.describe(ctx, found.Versions, found.history)
	return found, err
}

// describe says of each version whose it is, and whether the checkout has it. An empty
// folder may only mean that the tool keeps its files elsewhere.
func (g *Guard) describe(ctx context.Context, versions []catalog.Version, own runner.History) {
	g.credit(ctx, versions, own)
	if !catalog.Match(versions, g.dirs()) {
		for i := range versions {
			versions[i].Missing = versions[i].Missing && versions[i].Holder != ""
		}
	}
}

func (g *Guard) dirs() []string {
	dirs := []string{g.cfg.Dir}
	for _, other := range g.cfg.Others {
		dirs = append(dirs, other.Database.Dir)
	}
	return dirs
}
