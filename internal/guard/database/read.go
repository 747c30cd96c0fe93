package database

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/guard/database/tables"
	"github.com/leasefence/leasefence/internal/migration/runner"
)

// maxShownSQL bounds one script in a reading's lines and, ten times over, in its facts.
const maxShownSQL = 600

// Status is a reading's Facts: the database beside this checkout.
type Status struct {
	Database string        `json:"database"`
	Fence    tables.Sealed `json:"fence,omitzero"`
	// Applied is in the order of applying.
	Applied []Applied `json:"applied"`
	// Pending names the checkout's migrations that no tool has applied.
	Pending    []string          `json:"pending"`
	OtherTools []catalog.Version `json:"other_tools,omitzero"`
	// SchemaChanges are those since the holder last read, whatever made them.
	SchemaChanges []catalog.Change `json:"schema_changes,omitzero"`
	// Problems say what could not be read.
	Problems []string `json:"problems,omitzero"`
}

// Applied is a record beside this checkout.
type Applied struct {
	runner.Record
	// Checkout is empty if the checkout could not be read.
	Checkout runner.Match `json:"checkout,omitzero"`
	// SQL is the up script, with passwords hidden. It is set on the records
	// that the reading's lines show, and may be clipped.
	SQL     string `json:"sql,omitzero"`
	HasDown bool   `json:"has_down"`
}

// Read implements guard.Guard. It creates no table and takes no lock.
func (g *Guard) Read(ctx context.Context, since guard.Version) (guard.Reading, error) {
	// The files are read while the database answers.
	checkout := sync.OnceValues(g.Runner(nil).Checkout)
	go checkout() //nolint:errcheck // its result is taken below
	found, err := g.contents(ctx)
	if err != nil {
		return guard.Reading{}, err
	}
	status := Status{Database: g.Address, Fence: found.fence.Own, Applied: []Applied{}, Pending: []string{}, OtherTools: found.Versions}
	version, schema := g.readSchema(ctx, since, &status)
	files, unread := checkout()
	// A folder that its own tool has applied need not be one that migrate can read.
	if unread != nil && (len(found.Versions) == 0 || len(found.history) > 0) {
		status.Problems = append(status.Problems, "this checkout cannot be read by leasefence migrate: "+server.HidePasswords(unread.Error()))
	}
	for _, table := range found.Unreadable {
		status.Problems = append(status.Problems, "this user may not read "+table)
	}
	hasTables, isEmpty := len(version) > 1, maps.Equal(version, catalog.Empty())
	byTool := catalog.Applied(found.Versions)
	for _, r := range found.history {
		version[r.Key()] = r.Stamp()
		applied := Applied{Record: r}
		_, applied.HasDown = r.Scripts()
		if unread == nil {
			applied.Checkout = runner.MatchOf(r, files)
		}
		status.Applied = append(status.Applied, applied)
	}
	for _, m := range files {
		_, ours := version[runner.Record{Version: m.Version}.Key()]
		if _, theirs := byTool(m.Version); !ours && !theirs {
			status.Pending = append(status.Pending, m.Name)
		}
	}
	for _, v := range found.Versions {
		version[v.ID()] = v.Tag
	}
	lines := slices.Concat([]string{status.headline()}, g.doubts(), status.showApplied(since), goneLines(since, version),
		toolLines(found.Versions, since), schema, preparedLines(found.prepared))
	if isEmpty {
		lines = append(lines, found.emptiness())
	}
	if len(status.Pending) > 0 {
		lines = append(lines, "pending in this checkout: "+catalog.Listed(status.Pending))
		if g.cfg.Proxy && len(found.history)+len(found.Versions) == 0 && hasTables {
			lines = append(lines, "no tool has recorded a version here under its table's default name, so a file that was run by itself, as with psql, "+
				"or recorded in another table is still listed as pending: compare it with the schema")
		}
	}
	if missing := g.Runner(nil).MissingFolder(); missing != "" && unread == nil {
		lines = append(lines, missing)
	}
	for _, problem := range status.Problems {
		lines = append(lines, api.Printable(api.Clip(problem, maxShownSQL)))
	}
	return guard.Reading{Version: version, Lines: lines, Facts: status}, nil
}

// readSchema returns the catalog as a version, and lines about it. If a migration has
// locked a table, the rest of a reading is still of use, and the changes wait for the next.
func (g *Guard) readSchema(ctx context.Context, since guard.Version, status *Status) (now guard.Version, lines []string) {
	now = catalog.Empty()
	err := g.InspectServer(ctx, func(ctx context.Context, c *server.Conn) (err error) {
		if !c.Absent {
			now, err = catalog.ReadSchema(ctx, c)
		}
		return err
	})
	if err == nil {
		status.SchemaChanges, lines = catalog.Compare(since, now)
		return now, lines
	}
	status.Problems = append(status.Problems, "the schema cannot be read now, perhaps because a migration is running: "+err.Error())
	now = guard.Version{}
	for key, definition := range since {
		if catalog.IsKey(key) {
			now[key] = definition
		}
	}
	return now, nil
}

// emptiness is said at every read, since the holder may have made and dropped its tables between two.
func (c contents) emptiness() string {
	switch {
	case c.absent:
		return "the server has no such database: it was dropped, or not yet created"
	case len(c.history) > 0:
		return "the database has NO TABLES: any that the versions above made are gone, though their records stay"
	}
	return "the database has no tables: any that were made here are gone"
}

func (s *Status) headline() string {
	if s.Fence.Token == 0 && len(s.Applied) == 0 {
		return "database " + api.Printable(s.Database)
	}
	return fmt.Sprintf("database %s: sealed with token %d by %.100q; %d applied by leasefence migrate",
		api.Printable(s.Database), s.Fence.Token, s.Fence.Holder, len(s.Applied))
}

// showApplied picks the records to show and sets their SQL: the newest few, and
// the newest of those that need a look.
func (s *Status) showApplied(since guard.Version) []string {
	const newest = 5
	var lines []string
	shown := 0
	for i := range slices.Backward(s.Applied) {
		a := &s.Applied[i]
		flags := a.flags(since)
		if shown >= newest && (flags == "" || shown >= newest+catalog.MaxListed) {
			continue
		}
		shown++
		up, _ := a.Scripts()
		a.SQL = api.Clip(server.HidePasswords(strings.TrimSpace(up)), 10*maxShownSQL)
		when := ""
		if !a.AppliedAt.IsZero() {
			when = " at " + a.AppliedAt.Format(time.RFC3339)
		}
		lines = slices.Insert(lines, 0, fmt.Sprintf("%s %s%s%s", api.Printable(string(a.State)), a.Record, when, flags),
			fmt.Sprintf("  SQL: %q", api.Clip(strings.Join(strings.Fields(a.SQL), " "), maxShownSQL)))
	}
	if hidden := len(s.Applied) - shown; hidden > 0 {
		lines = slices.Insert(lines, 0, fmt.Sprintf("%d earlier versions are not shown; `leasefence migrate status --json` lists all", hidden))
	}
	return lines
}

func (a *Applied) flags(since guard.Version) string {
	flags := sinceRead(since, a.Key(), a.Stamp())
	switch a.Checkout {
	case runner.MatchMissing:
		flags += "; NOT IN THIS CHECKOUT"
	case runner.MatchDiffers:
		flags += "; THIS CHECKOUT HAS OTHER SQL for it"
	case runner.MatchSame:
	}
	if a.Halfway() {
		flags += "; FAILED HALFWAY. " + a.StoppedAt()
	}
	return flags
}

func sinceRead(since guard.Version, key, stamp string) string {
	switch before, known := since[key]; {
	case known && before != stamp:
		return "; CHANGED since you last read"
	case !known && len(since) > 0:
		return "; NEW since you last read"
	}
	return ""
}

func goneLines(since, now guard.Version) []string {
	var gone []string
	for key := range since {
		if _, ok := now[key]; !ok && !catalog.IsKey(key) {
			gone = append(gone, key)
		}
	}
	if gone == nil {
		return nil
	}
	slices.Sort(gone)
	// Some tools keep only their newest version.
	if strings.Contains(gone[len(gone)-1], " ") {
		return []string{"replaced, rolled back or forgotten since you last read: versions " + catalog.Listed(gone)}
	}
	return []string{"rolled back or forgotten since you last read: versions " + catalog.Listed(gone)}
}

// toolLines shows the newest few versions, and the newest of those that need a look.
func toolLines(versions []catalog.Version, since guard.Version) []string {
	var lines []string
	for _, v := range slices.Backward(versions) {
		flags := ""
		if v.Missing {
			flags += strings.TrimSuffix("; NOT IN THIS CHECKOUT: "+v.Skipped(), ": ")
		}
		if v.Dirty {
			flags += "; DIRTY: it FAILED, or has not finished"
		}
		if len(lines) >= catalog.MaxListed && !v.Dirty && (flags == "" || len(lines) >= 2*catalog.MaxListed) || len(lines) >= 3*catalog.MaxListed {
			continue
		}
		lines = append(lines, v.String()+flags+sinceRead(since, v.ID(), v.Tag))
	}
	if hidden := len(versions) - len(lines); hidden > 0 {
		lines = append(lines, fmt.Sprintf("%d earlier versions of other tools are not shown", hidden))
	}
	slices.Reverse(lines)
	return lines
}
