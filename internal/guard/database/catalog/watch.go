package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/migration"
)

// Snapshot is enough of a database to tell later whether a command changed it. The zero
// value is that of a database which does not exist.
type Snapshot struct {
	// Records are the built-in migrate's versions, and nil if it has no table.
	Versions, Records []Version

	// objects is the catalog, but for PostgreSQL's, of which there is only a count.
	objects guard.Version
	// written differs once a version table was written to.
	count, written string
	// next is PostgreSQL's first transaction after the snapshot.
	next string
	// altered is true if a later transaction than an earlier snapshot's wrote to the catalog.
	// tables are those that it made or altered.
	altered bool
	tables  []string
	settled time.Time
}

// Again reads the snapshot to compare with an earlier one. Extra names further version tables.
func (s Snapshot) Again(ctx context.Context, c *server.Conn, extra []string) (now Snapshot, err error) {
	switch {
	case c.Absent:
		return now, nil
	case c.Dialect != migration.Postgres:
		now.objects, err = readObjects(ctx, c)
	default:
		if err := c.Scan(ctx, "SELECT txid_snapshot_xmax(txid_current_snapshot())", nil, &now.next); err != nil {
			return now, err
		}
		if now.next == s.next {
			return s, nil
		}
		err = now.countObjects(ctx, c, s.next)
	}
	if err != nil {
		return now, err
	}
	found, err := ReadVersions(ctx, c, extra)
	if now.Versions, now.written = found.Versions, found.written; err == nil && c.Dialect == migration.MySQL {
		err = now.noteUpdates(ctx, c, found.Versions)
	}
	if err != nil || !found.builtIn {
		return now, err
	}
	rows, err := c.Texts(ctx, c.Expand("SELECT name, applied_at FROM {}"+builtInTable+" ORDER BY applied_order, version"))
	now.Records = make([]Version, len(rows))
	for i, row := range rows {
		now.Records[i] = Version{Table: c.Qualified(builtInTable), Version: row[0], Recorded: row[0], file: row[0], Tag: row[1]}
	}
	return now, err
}

// countObjects reads no definitions, so that a large schema costs a run little. A drop
// changes the count of dependencies, and all else leaves a row of a later transaction.
func (s *Snapshot) countObjects(ctx context.Context, c *server.Conn, since string) error {
	if err := c.Scan(ctx, "SELECT count(*) FROM pg_depend", nil, &s.count); err != nil || since == "" {
		return err
	}
	var later []string
	for _, rows := range []string{
		"pg_depend", "pg_type", "pg_constraint", "pg_proc", "pg_enum", "pg_rewrite", "pg_trigger", "pg_policy", "pg_description",
		"pg_attribute", "pg_sequence", "(SELECT xmin FROM pg_namespace WHERE nspname !~ '^pg_') n",
		"(SELECT xmin FROM pg_database WHERE datname = current_database()) d",
		// TRUNCATE and VACUUM FULL give a relation new storage, and change no definition.
		"(SELECT xmin FROM pg_class WHERE relfilenode IN (0, oid)) c",
	} {
		later = append(later, "EXISTS (SELECT FROM "+rows+" WHERE age(xmin) BETWEEN 0 AND (SELECT age FROM since))")
	}
	const with = "WITH since AS (SELECT age(($1::bigint % 4294967296)::text::xid)) "
	err := c.Scan(ctx, with+"SELECT "+strings.Join(later, " OR "), []any{since}, &s.altered)
	if err != nil || !s.altered {
		return err
	}
	s.tables, err = server.Collect(ctx, c, with+"SELECT relname::text FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm') AND "+
		"relpersistence <> 't' AND oid IN (SELECT attrelid FROM pg_attribute WHERE age(xmin) BETWEEN 0 AND (SELECT age FROM since)) "+
		"ORDER BY 1", []any{since}, server.OneColumn[string])
	return err
}

// noteUpdates shows a version that was undone and applied again, in a table that keeps
// no time. MySQL counts whole seconds, so it waits for the end of one that saw an update.
func (s *Snapshot) noteUpdates(ctx context.Context, c *server.Conn, versions []Version) error {
	i := slices.IndexFunc(versions, func(v Version) bool { return v.stamp == "" })
	if i < 0 {
		return nil
	}
	if err := c.Script(ctx, "DO 0 /*!80003 ; SET SESSION information_schema_stats_expiry = 0 */"); err != nil {
		return err
	}
	var pause float64
	err := c.Scan(ctx, "SELECT COALESCE(CAST(update_time AS CHAR), ''), IF(update_time = NOW(), 1.02 - MICROSECOND(NOW(6)) / 1e6, 0) "+
		"FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", []any{versions[i].Table}, &s.written, &pause)
	s.settled = time.Now().Add(time.Duration(pause * float64(time.Second)))
	return err
}

// Settle returns once any further change will show.
func (s Snapshot) Settle() { time.Sleep(time.Until(s.settled)) }

// Since says what was changed after an earlier snapshot, or nothing, and which versions were
// applied. It gives no direction where a row was replaced: Alembic keeps only its head, going up or down.
func (s Snapshot) Since(before Snapshot) (detail string, applied []string) {
	added, removed := without(s.Versions, before.Versions), without(before.Versions, s.Versions)
	rewritten := added == nil && removed == nil && s.written != before.written && s.written != "" && s.Versions != nil
	if rewritten {
		added = s.Versions[len(s.Versions)-1:]
	}
	for _, v := range added {
		applied = append(applied, v.Recorded)
	}
	switch came, went := names(added), names(removed); {
	case rewritten, came != "" && came == went:
		return "undid and applied again " + came, applied
	case came != "" && went != "":
		return fmt.Sprintf("went from version %s to %s", went, came), applied
	case came != "":
		return "applied " + came, applied
	case went != "":
		return "rolled back " + went, nil
	}
	tables, changes := slices.Clone(s.tables), schemaChanges(before.objects, s.objects)
	for _, change := range changes {
		if change.Table != "" {
			tables = append(tables, change.Table)
		}
	}
	switch {
	case tables != nil:
		return "changed the schema of " + api.Clip(strings.Join(slices.Compact(tables), ", "), 200), nil
	case changes != nil || s.count != before.count || s.altered:
		return "changed the schema", nil
	}
	return "", nil
}

func without(versions, others []Version) (rest []Version) {
	known := map[string]bool{}
	for _, v := range others {
		known[fmt.Sprint(v.Tag, v.Dirty)] = true
	}
	for _, v := range versions {
		if !known[fmt.Sprint(v.Tag, v.Dirty)] {
			rest = append(rest, v)
		}
	}
	return rest
}

func names(versions []Version) string {
	var all []string
	for _, v := range versions {
		if v.Dirty {
			v.Version += " (FAILED)"
		}
		all = append(all, v.Name())
	}
	return Listed(all)
}

// MaxListed bounds every list in a message or a reading.
const MaxListed = 10

// Listed joins the first few names.
func Listed(names []string) string {
	text := api.Printable(strings.Join(names[:min(len(names), MaxListed)], ", "))
	if len(names) > MaxListed {
		text += fmt.Sprintf(" and %d more", len(names)-MaxListed)
	}
	return text
}
