package triggers

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/migration"
)

// Installed is what Install has left in a database.
type Installed struct {
	Functions, Triggers bool
	// Elsewhere is true in a copy of the database that the triggers were installed in.
	Elsewhere bool
	// Watched names the version tables.
	Watched []string
	// eventTriggers counts those that are always enabled.
	eventTriggers int
}

// Find looks for it.
func Find(ctx context.Context, s *server.Conn) (e Installed, err error) {
	if s.Dialect != migration.Postgres || s.Absent {
		return e, nil
	}
	if found, err := s.HasTable(ctx, "format"); err != nil || !found {
		return e, err
	}
	if err := s.Scan(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'leasefence' AND tablename = 'version_tables'),
		(SELECT count(*) FROM pg_event_trigger WHERE evtname::text = ANY (string_to_array(?, ',')) AND evtenabled = 'A'),
		EXISTS (SELECT FROM pg_proc WHERE pronamespace = to_regnamespace('leasefence') AND proname = 'fence'),
		EXISTS (SELECT FROM pg_proc WHERE pronamespace = to_regnamespace('leasefence') AND proname = 'at_home'
			AND position(quote_literal(current_database()) IN prosrc) = 0)`,
		[]any{strings.Join(eventTriggers, ",")}, &e.Triggers, &e.eventTriggers, &e.Functions, &e.Elsewhere); err != nil || !e.Triggers {
		return e, err
	}
	e.Watched, err = server.Collect(ctx, s, "SELECT name FROM leasefence.version_tables", nil, server.OneColumn[string])
	return e, err
}

// Witness sets who applied each version that the triggers saw written.
func (e Installed) Witness(ctx context.Context, c *server.Conn, versions []catalog.Version) error {
	if !e.Triggers {
		return nil
	}
	all, err := server.Collect(ctx, c, "SELECT version_table, version, holder, applied_token, applied_at FROM leasefence.tool_versions", nil,
		func(rows *sql.Rows, v *catalog.Version) error {
			return rows.Scan(&v.Table, &v.Version, &v.Holder, &v.Token, &v.AppliedAt)
		})
	byKey := map[string]catalog.Version{}
	for _, v := range all {
		byKey[v.Key()] = v
	}
	for i := range versions {
		// The triggers do not tell Django's apps apart.
		if seen, ok := byKey[versions[i].Key()]; ok && (versions[i].App == "" || versions[i].Token == 0) {
			versions[i].Holder, versions[i].Token, versions[i].AppliedAt = seen.Holder, seen.Token, seen.AppliedAt.UTC()
		}
	}
	return err
}

// Gaps names the triggers that are missing or disabled. One that is not ENABLE ALWAYS
// is skipped under session_replication_role.
func (e Installed) Gaps(ctx context.Context, c *server.Conn) (gaps []string, _ error) {
	if e.eventTriggers < len(eventTriggers) {
		gaps = append(gaps, "an event trigger")
	}
	watched, _, err := catalog.Tables(ctx, c, e.Watched)
	if err != nil {
		return nil, err
	}
	fenced, err := server.Collect(ctx, c, `SELECT format('%I.%I', n.nspname, c.relname) FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid
		JOIN pg_namespace n ON n.oid = c.relnamespace WHERE t.tgname = 'leasefence_fence' AND t.tgenabled = 'A'`, nil, server.OneColumn[string])
	for _, table := range watched {
		if !slices.Contains(fenced, table) {
			gaps = append(gaps, "the trigger on "+api.Printable(table))
		}
	}
	return gaps, err
}
