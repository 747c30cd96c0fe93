package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/migration"
)

const drizzleTable, builtInTable = "__drizzle_migrations", "schema_migrations"

// VersionTables are the default names of other migration tools' tables.
var VersionTables = []string{
	"goose_db_version", "schema_migrations", "gorp_migrations", "flyway_schema_history", "alembic_version",
	"_prisma_migrations", "django_migrations", "knex_migrations", "atlas_schema_revisions", "_sqlx_migrations",
	drizzleTable, "__diesel_schema_migrations", "SequelizeMeta", "pgmigrations", "kysely_migration", "__EFMigrationsHistory",
}

// commonTable is the name of Laravel's and TypeORM's tables, and may be of an application's too.
const commonTable = "migrations"

// versionColumns are where those tools keep a version, the likeliest first.
var versionColumns = []string{"version_id", "version", "version_num", "migration_name", "migration", "migrationid", "name", "script", "id", "created_at"}

// Version is a version in another migration tool's own table.
type Version struct {
	Table string `json:"table"`
	// App is Django's, whose versions are numbered within one.
	App     string `json:"app,omitzero"`
	Version string `json:"version"`
	// Dirty is the tool's mark for a migration that failed or did not finish.
	Dirty bool `json:"dirty,omitzero"`
	// Missing is true if this checkout has no file for it.
	Missing bool `json:"not_in_checkout,omitzero"`
	// Holder and Token are known if a run reported it, or the triggers saw it.
	Holder string    `json:"holder,omitzero"`
	Token  api.Token `json:"applied_token,omitzero"`
	// Branch is the one that was checked out then.
	Branch string `json:"branch,omitzero"`
	// File is the migration that it was applied from, for a tool that keeps only a number.
	File string `json:"applied_file,omitzero"`
	// Unreported is true if Holder is only the likely one, whose lease ended with no report.
	Unreported bool `json:"unreported,omitzero"`
	// AppliedAt is zero if the tool keeps no time.
	AppliedAt time.Time `json:"applied_at,omitzero"`

	// Recorded is the name whatever the checkout. Tag differs for a version that was
	// undone and applied again, if the tool keeps a time.
	Recorded string `json:"-"`
	Tag      string `json:"-"`
	// Local is the checkout's migration with that number. If the version is Missing, the tool skips it.
	Local string `json:"-"`
	// Work is the report of it, and Digest that of File.
	Work   api.Work `json:"-"`
	Digest string   `json:"-"`
	// Inherited is true if it may be older than the first lease.
	Inherited bool `json:"-"`

	// cumulative is true if the row stands for every lower version too.
	cumulative bool
	// stamp is the tool's own time, and file what migration.Index knows the version by.
	stamp, file string
}

func (v Version) String() string {
	return fmt.Sprintf("%s has version %.100q (%s)", api.Printable(v.Table), v.Name(), v.Whose())
}

// Whose says who applied the version.
func (v Version) Whose() string {
	whose := fmt.Sprintf("by %.100q, token %d", v.Holder, v.Token)
	switch {
	case v.Holder == "":
		return "no token on record"
	case v.Unreported:
		return "probably " + whose + ", whose lease ended with no report"
	case v.Branch != "":
		return fmt.Sprintf("%s, from the branch %.100q", whose, v.Branch)
	}
	return whose
}

// Match marks the versions that no folder of the database has a file for. It reports whether those have any file.
func Match(versions []Version, dirs []string) (anyFile bool) {
	if len(versions) == 0 {
		return false
	}
	index, digest := migration.IndexOf(dirs), Digests(dirs)
	for i := range versions {
		v := &versions[i]
		name, found := index.Find(v.App, v.file)
		if v.Missing = !found && v.file != ""; v.IsDrizzle() && found {
			v.Version = name
		} else if found && v.App == "" && strings.Trim(v.Version, "0123456789") == "" {
			v.Local, _, _ = strings.Cut(name, ".")
			_, same := index.Find("", cmp.Or(v.File, name))
			v.Missing = !same && v.Digest != digest(v.Local)
		}
	}
	return !index.Empty()
}

// Digests returns what digests the text of a migration, whose files are its name with any endings.
func Digests(dirs []string) func(name string) string {
	list := sync.OnceValue(func() map[string][]string {
		files := map[string][]string{}
		for _, dir := range dirs {
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				name, _, _ := strings.Cut(entry.Name(), ".")
				files[name] = append(files[name], filepath.Join(dir, entry.Name()))
			}
		}
		return files
	})
	return func(name string) string {
		var words [][]byte
		for _, path := range list()[name] {
			data, _ := os.ReadFile(path)
			words = append(words, bytes.Fields(data)...)
		}
		if words == nil {
			return name
		}
		return fmt.Sprintf("%.4x", sha256.Sum256(bytes.Join(words, []byte(" "))))
	}
}

// Skipped says which of the checkout's migrations the tool takes for this version though it is another, if any.
func (v Version) Skipped() string {
	if !v.Missing || v.Local == "" {
		return ""
	}
	return fmt.Sprintf("it was applied from %.100q, so your tool will SKIP your %.100q", v.File, v.Local)
}

// Key is what the triggers know a row by.
func (v Version) Key() string { return v.Table + " " + v.Version }

// ID is what a holder knows a row by.
func (v Version) ID() string { return v.Table + " " + v.Name() }

// Name has Django's app before the version.
func (v Version) Name() string { return strings.TrimPrefix(v.App+"."+v.Version, ".") }

// Tables returns the tools' tables, as they are written in SQL, and whether the built-in migrate
// has its own. Extra names more of them. One of a doubtful name counts if its columns are a tool's.
func Tables(ctx context.Context, c *server.Conn, extra []string, doubtful ...string) (tables []string, builtIn bool, _ error) {
	sure := slices.Concat(VersionTables, extra)
	var args []any
	if c.Dialect == migration.Postgres {
		args = []any{slices.Concat(sure, doubtful)}
	}
	rows, err := c.Texts(ctx, tablesQuery[c.Dialect], args...)
	for _, row := range rows {
		name, written, lasting := row[0], row[1], row[2] == "rp" || row[2] == "ru"
		builtIn = builtIn || name == c.Qualified(builtInTable) || written == c.Qualified(builtInTable)
		ours := lasting && !strings.HasPrefix(written, "leasefence.")
		if ours && err == nil && c.Dialect == migration.Postgres && !strings.HasPrefix(written, "public.") {
			err = c.Scan(ctx, pgIsProjects, []any{written, name}, &ours)
		}
		if ours && (slices.Contains(sure, name) || slices.Contains(doubtful, name) && holdsVersions(ctx, c, written)) {
			tables = append(tables, written)
		}
	}
	slices.Sort(tables)
	return tables, builtIn, err
}

func holdsVersions(ctx context.Context, c *server.Conn, table string) bool {
	rows, _ := server.Collect(ctx, c, "SELECT * FROM "+table+" LIMIT 1", nil, readAnyRow)
	return len(rows) == 1 && len(rows[0]) == 3 && (rows[0].has("migration") && rows[0].has("batch") || rows[0].isTypeORM())
}

// Found is what the tools' tables hold.
type Found struct {
	Versions []Version
	// Unreadable names the tables that this user may not read.
	Unreadable []string
	// written has the transactions that wrote the rows, on PostgreSQL.
	written string
	builtIn bool
}

// ReadVersions reads the tools' tables. Extra names more of them.
func ReadVersions(ctx context.Context, c *server.Conn, extra []string) (found Found, _ error) {
	tables, builtIn, err := Tables(ctx, c, extra, commonTable)
	if err != nil {
		return found, err
	}
	columns, written := "*", sha256.New()
	if c.Dialect == migration.Postgres {
		columns = "*, xmin"
	}
	for _, table := range tables {
		rows, err := server.Collect(ctx, c, "SELECT "+columns+" FROM "+table+" ORDER BY 1", nil, readAnyRow)
		if err != nil && !server.Answered(err) {
			return found, err
		}
		if err != nil {
			found.Unreadable = append(found.Unreadable, table)
		}
		if c.Dialect != migration.Postgres {
			table = strings.Trim(table, "`\"")
		}
		for _, row := range rows {
			fmt.Fprintln(written, row["xmin"])
		}
		found.Versions = append(found.Versions, toolVersions(table, rows)...)
	}
	found.written, found.builtIn = string(written.Sum(nil)), builtIn
	return found, nil
}

// IsDrizzle reports whether the version is known only by the time in Drizzle's journal.
func (v Version) IsDrizzle() bool { return strings.Contains(v.Table, drizzleTable) }

// Applied returns a lookup for the numbered versions among some.
func Applied(versions []Version) func(version int64) (Version, bool) {
	numbered, upTo := map[int64]Version{}, int64(-1)
	for _, v := range versions {
		n, err := migration.ParseVersion(v.Version)
		if err != nil || v.IsDrizzle() && v.Missing {
			continue
		}
		if numbered[n] = v; v.cumulative {
			upTo = max(upTo, n)
		}
	}
	return func(version int64) (Version, bool) {
		if v, ok := numbered[version]; ok {
			return v, !v.Dirty
		}
		return numbered[upTo], version < upTo
	}
}

func readAnyRow(rows *sql.Rows, row *toolRow) error {
	names, values, err := server.ScanTexts(rows)
	*row = toolRow{}
	for i, name := range names {
		(*row)[strings.ToLower(name)] = values[i]
	}
	return err
}

// toolRow is a row of a tool's table. Null is an empty text.
type toolRow map[string]string

func (r toolRow) has(name string) bool {
	_, ok := r[name]
	return ok
}

func (r toolRow) is(name string) bool { return r[name] == "true" || r[name] == "1" }

func (r toolRow) isTypeORM() bool { return r.has("id") && r.has("timestamp") && r.has("name") }

func (r toolRow) first(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, r[name])
	}
	return value
}

// failed knows the marks of golang-migrate, of Flyway and sqlx, of Prisma, and of Atlas.
func (r toolRow) failed() bool {
	return r.is("dirty") || r.has("success") && !r.is("success") || r.has("finished_at") && r["finished_at"] == "" ||
		r.has("total") && (r["applied"] != r["total"] || r["error"] != "")
}

// undone is goose's first row and its old way to log a rollback, or Prisma's resolved failure.
func (r toolRow) undone() bool {
	return r.has("is_applied") && (!r.is("is_applied") || r["version_id"] == "0") || r["rolled_back_at"] != ""
}

func toolVersions(table string, rows []toolRow) []Version {
	var versions []Version
	latest := map[string]int{}
	for _, row := range rows {
		v := Version{Table: table, App: row["app"], Version: row.first(versionColumns...), Dirty: row.failed(), cumulative: row.has("dirty")}
		v.stamp = row.first("tstamp", "applied_at", "installed_on", "finished_at", "started_at", "executed_at", "applied", "migration_time", "run_on", "inserted_at")
		for _, layout := range []string{time.RFC3339Nano, time.DateTime} {
			if parsed, err := time.Parse(layout, v.stamp); err == nil {
				v.AppliedAt, v.stamp = parsed.UTC(), parsed.UTC().Format(time.RFC3339Nano)
			}
		}
		v.Recorded, v.Tag = v.Name(), fmt.Sprintf("%.16x", sha256.Sum256([]byte(v.ID()+" "+v.stamp)))
		// Flyway's baseline and Atlas's own rows stand for no file.
		if v.file = cmp.Or(row["script"], v.Version); v.IsDrizzle() {
			v.file = row["created_at"]
		} else if row.isTypeORM() {
			v.file = row["timestamp"]
		} else if strings.IndexAny(v.file, "<.") == 0 {
			v.file = ""
		}
		if i, ok := latest[v.Version]; ok && row.has("is_applied") {
			versions[i].Version = ""
		}
		if !row.undone() {
			latest[v.Version] = len(versions)
			versions = append(versions, v)
		}
	}
	versions = slices.DeleteFunc(versions, func(v Version) bool { return v.Version == "" })
	slices.SortStableFunc(versions, func(a, b Version) int { return a.AppliedAt.Compare(b.AppliedAt) })
	return versions
}
