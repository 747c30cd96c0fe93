package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/migrate"
)

const migrateDetails = `Apply and undo database migrations, with the token checked by the database.

Name the files like 0042_name.sql. They may have the markers of goose, dbmate or sql-migrate, or
come as .up.sql and .down.sql pairs. For any other layout, and for Drizzle's and Atlas's, the error
gives the "leasefence run" command for its tool. "apply --baseline 0" runs versions that another
tool has applied, and apply refuses to run over another tool's failed row.

Each file runs in its own transaction, and may be wrapped in BEGIN and COMMIT. On SQLite, foreign
keys are off while a parent table is rebuilt, and are checked before the commit. CREATE INDEX
CONCURRENTLY and VACUUM need the comment "-- leasefence:no-transaction". If such a file fails, or
any DDL on MySQL does, it stays half_applied. Inspect the schema, then run rollback, or undo it by
hand and run forget.

The next acquire ends a stale migrate after 2 s. It cannot end an SQLite writer or a concurrent
index build, and is UNAVAILABLE after 20 s.`

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Apply and undo database migrations, with the token checked by the database",
		Long:  migrateDetails,
	}
	cmd.AddCommand(
		migrateApplyCommand(),
		migrateStatusCommand(),
		migrateCheckCommand(),
		migrateVersionCommand(migrate.Reapply, "Roll a version back with its stored down script, and apply this checkout's file"),
		migrateVersionCommand(migrate.Rollback, "Run a version's stored down script, and drop its record"),
		migrateVersionCommand(migrate.Forget, "Drop a version's record, and leave the schema as it is"),
	)
	return cmd
}

func addDatabaseFlag(cmd *cobra.Command, resource *string) {
	cmd.Flags().StringVar(resource, "resource", "", "the database's `name` in the project file, if that has several")
}

func addAllowMissingFlag(cmd *cobra.Command, req *migrate.Request) {
	cmd.Flags().BoolVar(&req.AllowMissing, "allow-missing", false, "allow applied versions that this checkout lacks, such as another branch's")
}

func migrateApplyCommand() *cobra.Command {
	req := migrate.Request{Action: migrate.Apply}
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Apply the pending migrations, if this checkout agrees with the database",
		Example: "  leasefence acquire db/migrations\n  leasefence migrate apply\n" +
			"  leasefence migrate apply --baseline 41   # adopt a database that already has 1 to 41",
	}
	addDatabaseFlag(cmd, &req.Resource)
	cmd.Flags().StringVar(&req.Baseline, "baseline", "", "record the pending migrations up to this `version` without running them")
	cmd.Flags().BoolVar(&req.OutOfOrder, "out-of-order", false, "allow a pending version that is lower than an applied one")
	addAllowMissingFlag(cmd, &req)
	return holderCommand(cmd, func(cmd *cobra.Command, a *agent.Agent, _ []string) error { return runMigrate(cmd, a, req) })
}

func migrateVersionCommand(action migrate.Action, short string) *cobra.Command {
	req := migrate.Request{Action: action}
	cmd := &cobra.Command{Use: string(action) + " VERSION", Short: short, Args: cobra.ExactArgs(1)}
	addDatabaseFlag(cmd, &req.Resource)
	cmd.Flags().BoolVar(&req.TakeOver, "take-over", false, "allow another holder's version, if it is as you last read it")
	if action == migrate.Reapply {
		addAllowMissingFlag(cmd, &req)
	}
	return holderCommand(cmd, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		req.Version = args[0]
		return runMigrate(cmd, a, req)
	})
}

// runMigrate prints what landed even if a later migration failed.
func runMigrate(cmd *cobra.Command, a *agent.Agent, req migrate.Request) error {
	done, err := migrate.Migrate(cmd.Context(), a, req)
	if err != nil && len(done.Changes) == 0 {
		return err
	}
	return errors.Join(err, printText(cmd, done, done.Text()))
}

func migrateStatusCommand() *cobra.Command {
	var resource string
	cmd := &cobra.Command{Use: "status", Short: "Show what is applied, by whom, and how this checkout differs"}
	addDatabaseFlag(cmd, &resource)
	return holderCommand(cmd, func(cmd *cobra.Command, a *agent.Agent, _ []string) error {
		reading, err := migrate.Status(cmd.Context(), a, resource)
		if err != nil {
			return err
		}
		return printResult(cmd, reading.Facts, func(w io.Writer) {
			for _, line := range reading.Lines {
				fmt.Fprintln(w, line)
			}
		})
	})
}
