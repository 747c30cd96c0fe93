package sql

import (
	"context"
	dbsql "database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard/sql/migration"
)

// versionTables are the default names of other migration tools' tables.
var versionTables = []string{
	"goose_db_version", "schema_migrations", "gorp_migrations", "flyway_schema_history", "alembic_version",
	"_prisma_migrations", "django_migrations", "knex_migrations", "atlas_schema_revisions", "_sqlx_migrations",
}

// versionColumns are where those tools keep a version, the likeliest first.
var versionColumns = []string{"version_id", "version", "version_num", "migration_name", "name", "id"}

// ToolVersion is a version in another migration tool's own table.
type ToolVersion struct {
	Table   string `json:"table"`
	Version string `json:"version"`
	// Dirty is golang-migrate's mark for a migration that did not finish.
	Dirty bool `json:"dirty,omitzero"`
	// Holder and Token are known if the PostgreSQL triggers saw the row written.
	Holder string    `json:"holder,omitzero"`
	Token  api.Token `json:"applied_token,omitzero"`
	// AppliedAt is zero if the tool keeps no time.
	AppliedAt time.Time `json:"applied_at,omitzero"`

	// cumulative is true if the row stands for every lower version too.
	cumulative bool
}

func (v ToolVersion) key() string { return v.Table + " " + v.Version }

// contents is everything that the database knows about its migrations.
type contents struct {
	sealed  Sealed
	history history
	tools   []ToolVersion
	// unreadable names the tools' tables that this user may not read.
	unreadable []string
}

func (g *Guard) contents(ctx context.Context) (c contents, err error) {
	err = g.inspect(ctx, func(ctx context.Context, s *session) error {
		ready, err := s.ready(ctx)
		if err != nil {
			return err
		}
		if ready {
			if c.sealed, err = s.sealed(ctx); err != nil {
				return err
			}
			if c.history, err = s.history(ctx, true); err != nil {
				return err
			}
		}
		return s.readTools(ctx, &c)
	})
	return c, err
}

func (c contents) appliedByTool(version int64) (ToolVersion, bool) {
	for _, v := range c.tools {
		if n, err := migration.ParseVersion(v.Version); err == nil && (n == version || v.cumulative && n > version) {
			return v, true
		}
	}
	return ToolVersion{}, false
}

// toolTables returns the other tools' tables, as they are written in SQL.
func (s *session) toolTables(ctx context.Context, e enforcement) ([]string, error) {
	all, err := collect(ctx, s, s.traits.listTables, nil, func(rows *dbsql.Rows, t *[2]string) error { return rows.Scan(&t[0], &t[1]) })
	var tables []string
	for _, t := range all {
		if slices.Contains(versionTables, t[0]) || slices.Contains(e.watched, t[0]) {
			tables = append(tables, t[1])
		}
	}
	return tables, err
}

func (s *session) readTools(ctx context.Context, c *contents) error {
	e, err := s.enforcement(ctx)
	if err != nil {
		return err
	}
	tables, err := s.toolTables(ctx, e)
	if err != nil {
		return err
	}
	witnessed, err := s.witnessed(ctx, e)
	if err != nil {
		return err
	}
	for _, table := range tables {
		rows, err := collect(ctx, s, "SELECT * FROM "+table+" ORDER BY 1", nil, readAnyRow)
		if err != nil && !s.system.answered(err) {
			return err
		}
		if err != nil {
			c.unreadable = append(c.unreadable, table)
		}
		for _, v := range toolVersions(table, rows) {
			if s.traits.dialect != migration.Postgres {
				v.Table = strings.Trim(table, "`\"")
			}
			if seen, ok := witnessed[v.key()]; ok {
				v.Holder, v.Token, v.AppliedAt = seen.Holder, seen.Token, seen.AppliedAt
			}
			c.tools = append(c.tools, v)
		}
	}
	return nil
}

func readAnyRow(rows *dbsql.Rows, row *map[string]string) error {
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	values, dest := make([]dbsql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		dest[i] = &values[i]
	}
	if err := rows.Scan(dest...); err != nil {
		return fmt.Errorf("reading another tool's version table: %w", err)
	}
	*row = map[string]string{}
	for i, name := range names {
		if values[i].Valid {
			(*row)[strings.ToLower(name)] = values[i].String
		}
	}
	return nil
}

func toolVersions(table string, rows []map[string]string) []ToolVersion {
	isTrue := func(text string) bool { return text == "true" || text == "1" }
	var versions []ToolVersion
	for _, row := range rows {
		v := ToolVersion{Table: table, Version: firstColumn(row, versionColumns...), Dirty: isTrue(row["dirty"])}
		_, v.cumulative = row["dirty"]
		at := firstColumn(row, "tstamp", "applied_at", "installed_on", "finished_at", "applied", "migration_time", "executed_at")
		for _, layout := range []string{time.RFC3339Nano, time.DateTime} {
			if parsed, err := time.Parse(layout, at); err == nil {
				v.AppliedAt = parsed.UTC()
			}
		}
		// Goose starts with a version 0, and once logged a rollback as a further row.
		applied, isGoose := row["is_applied"]
		if isGoose {
			versions = slices.DeleteFunc(versions, func(earlier ToolVersion) bool { return earlier.Version == v.Version })
		}
		if v.Version != "" && (!isGoose || isTrue(applied) && v.Version != "0") {
			versions = append(versions, v)
		}
	}
	return versions
}

func firstColumn(row map[string]string, names ...string) string {
	for _, name := range names {
		if value, ok := row[name]; ok {
			return value
		}
	}
	return ""
}
