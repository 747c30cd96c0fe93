// Package triggers installs and reads what fences the clients of a PostgreSQL database
// that skip run: event triggers, and the function leasefence.fence.
package triggers

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/guard/database/tables"
	"github.com/leasefence/leasefence/internal/migration"
)

var (
	//go:embed functions.sql
	functionsSQL string
	//go:embed triggers.sql
	triggersSQL string
	//go:embed uninstall.sql
	uninstallSQL string
)

var eventTriggers = []string{"leasefence_ddl_start", "leasefence_ddl_end", "leasefence_ddl_drop"}

// grantSealers lets every role that may seal say that it has reported the refusals.
const grantSealers = `DO $$ DECLARE sealer oid; BEGIN
	FOR sealer IN SELECT DISTINCT s.grantee FROM (` + catalog.Sealers + `) s WHERE s.grantee <> 0
		AND has_table_privilege(s.grantee, 'leasefence.agent_fence', 'UPDATE') LOOP
		EXECUTE format('GRANT UPDATE ON leasefence.refusals_reported TO %s', sealer::regrole);
	END LOOP;
END $$`

// Options widen or narrow what Install does.
type Options struct {
	// Tables are version tables to fence beside those of the well-known tools.
	Tables []string
	// Roles may seal and migrate, beside the database's owner.
	Roles []string
	// FunctionOnly leaves out the triggers, and so needs no superuser.
	FunctionOnly bool
}

// Install adds leasefence.fence, and the triggers that fence every client of a
// PostgreSQL database. It is all or nothing, and safe to repeat. It returns the
// version tables that exist and are now fenced.
func Install(ctx context.Context, f tables.Fence, options Options) (fenced []string, err error) {
	err = administer(ctx, f, func(ctx context.Context, s *tables.Session) error {
		if err := s.Prepare(ctx); err != nil {
			return err
		}
		if !options.FunctionOnly {
			// Otherwise a second install would be fenced by the first.
			if err := s.Exec(ctx, "DROP EVENT TRIGGER IF EXISTS "+strings.Join(eventTriggers, ", ")); err != nil {
				return err
			}
		}
		if err := s.Script(ctx, functionsSQL); err != nil {
			return err
		}
		if err := grant(ctx, s, options.Roles); err != nil {
			return err
		}
		if err := s.Exec(ctx, grantSealers); err != nil || options.FunctionOnly {
			return err
		}
		fenced, err = installTriggers(ctx, s, options.Tables)
		return err
	})
	return fenced, err
}

func grant(ctx context.Context, s *tables.Session, roles []string) error {
	var owner string
	if err := s.Scan(ctx, "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = current_database()", nil, &owner); err != nil {
		return err
	}
	for _, role := range append(slices.Clone(roles), owner) {
		if err := s.Script(ctx, fmt.Sprintf(`GRANT USAGE ON SCHEMA leasefence TO %[1]s; GRANT SELECT ON leasefence.format TO %[1]s;
			GRANT SELECT, INSERT, UPDATE, DELETE ON leasefence.agent_fence, leasefence.schema_migrations TO %[1]s`,
			pgx.Identifier{strings.TrimSpace(role)}.Sanitize())); err != nil {
			return err
		}
	}
	return nil
}

func installTriggers(ctx context.Context, s *tables.Session, extra []string) ([]string, error) {
	before, after, _ := strings.Cut(strings.NewReplacer("{project schema}", catalog.ProjectSchema, "{project roles}", catalog.ProjectRoles).Replace(triggersSQL),
		"-- The names of the version tables are inserted here.")
	if err := s.Script(ctx, before); err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(catalog.VersionTables, extra) {
		// A name stands for that table in every schema.
		name = strings.Trim(name[strings.LastIndex(name, ".")+1:], ` "`)
		if err := s.Exec(ctx, "INSERT INTO leasefence.version_tables VALUES (?), (lower(?)) ON CONFLICT DO NOTHING", name, name); err != nil {
			return nil, err
		}
	}
	if err := s.Script(ctx, after); err != nil {
		return nil, err
	}
	e, err := Find(ctx, s.Conn)
	if err != nil {
		return nil, err
	}
	fenced, _, err := catalog.Tables(ctx, s.Conn, e.Watched)
	return fenced, err
}

// Uninstall undoes Install. The fence and the records stay, unless there are
// none: dropping them would let a stale holder back in. It reports whether they stayed.
func Uninstall(ctx context.Context, f tables.Fence) (kept bool, err error) {
	err = administer(ctx, f, func(ctx context.Context, s *tables.Session) error {
		if ready, err := s.Ready(ctx); err != nil || !ready {
			return err
		}
		if err := s.Script(ctx, uninstallSQL); err != nil {
			return err
		}
		kept, err = s.Ready(ctx)
		return err
	})
	return kept, err
}

// administer runs change in one transaction, with no other install beside it.
func administer(ctx context.Context, f tables.Fence, change func(context.Context, *tables.Session) error) error {
	if f.Dialect != migration.Postgres {
		return api.Errorf(api.CodeInvalid, "%q is in %s; only PostgreSQL has triggers that fence other clients", f.Resource, f.Address)
	}
	err := f.Inspect(ctx, func(ctx context.Context, c *server.Conn) error {
		s := f.On(c)
		if err := s.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock("+server.LockClass+", -1)"); err != nil {
			return err
		}
		if err := change(ctx, s); err != nil {
			return err
		}
		return s.Exec(ctx, "COMMIT")
	})
	if server.PostgresCode(err) == server.InsufficientPrivilege {
		return fmt.Errorf("%w\nNothing was changed. Event triggers need a superuser: set the database's URL to one for this command", err)
	}
	return err
}
