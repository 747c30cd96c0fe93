package database

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/server"
)

// watchPatience bounds the wait for a version table that someone has locked.
const watchPatience = 5 * time.Second

// watch tells what a command did to the database, by any connection.
type watch struct {
	*Guard
	job     guard.Job
	watched []string
	before  catalog.Snapshot
	// blind is true if there is no snapshot to compare with.
	blind bool
	// others are the versions in it that others have applied.
	others []catalog.Version
}

func (w *watch) snapshot(ctx context.Context) (now catalog.Snapshot, err error) {
	err = w.InspectServer(ctx, func(ctx context.Context, c *server.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, watchPatience)
		defer cancel()
		now, err = w.before.Again(ctx, c, w.watched)
		return err
	})
	return now, err
}

func (w *watch) start(ctx context.Context) {
	before, err := w.snapshot(ctx)
	w.before, w.blind = before, err != nil
	before.Settle()
}

// report says nothing once the lease is lost: what it finds then may be the next holder's
// work, and a lease that was not released counts as a change by itself.
func (w *watch) report(ctx context.Context, check func(context.Context) error) {
	now, err := w.snapshot(ctx)
	detail, work := "may have changed the database, which could not be read", api.Work{}
	if err == nil && !w.blind {
		if detail, _ = now.Since(w.before); detail != "" {
			catalog.Match(now.Versions, w.dirs())
		}
		detail, work.Versions = now.Since(w.before)
		// The built-in migrate reports for itself.
		migrated := now.Records != nil && !slices.EqualFunc(now.Records, w.before.Records, func(a, b catalog.Version) bool { return a.Tag == b.Tag })
		if work.Dropped = w.dropped(slices.Concat(now.Versions, now.Records), work.Versions); work.Dropped != nil {
			detail = strings.TrimPrefix(detail+", and undid another's "+catalog.Listed(work.Dropped), ", and ")
		} else if detail == "" || work.Versions == nil && migrated {
			return
		}
		work.Versions = w.withFiles(work.Fit().Versions, now.Versions)
	}
	if !errors.Is(check(ctx), api.ErrFenced) {
		w.job.Wrote(detail, work)
	}
}
