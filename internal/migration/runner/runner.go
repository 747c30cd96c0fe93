// Package runner is the built-in migrate. It applies and undoes a folder's migrations under
// the fence in the database's own tables, and keeps its records beside that.
package runner

import (
	"context"

	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/tables"
)

// Runner migrates one resource's folder into one database. Each script has a connection
// of its own, so nothing that it sets outlives it.
type Runner struct {
	tables.Fence
	// Dir holds this checkout's migration files.
	Dir string
	// Check asks the service whether the lease is still current.
	Check func(context.Context) error
	// Survey reads the records, and the versions that other tools have applied.
	Survey func(context.Context) (Survey, error)
}

// Survey is what a write is planned from.
type Survey struct {
	History History
	Tools   []catalog.Version
}

// survey makes the tables on first use, and seals, which costs a read if that was done
// already and mends a fence that a restored dump rewound. A later holder who found no
// tables has raised no fence in them, so the service is asked after that.
func (run Runner) survey(ctx context.Context, fence guard.Fence) (found Survey, err error) {
	s, err := run.Open(ctx)
	if err != nil {
		return found, err
	}
	defer s.Close()
	if err := s.Prepare(ctx); err != nil {
		return found, err
	}
	if err := s.Seal(ctx, fence); err != nil {
		return found, err
	}
	if err := run.Check(ctx); err != nil {
		return found, err
	}
	s.Close()
	defer run.HangUp()
	return run.Survey(ctx)
}
