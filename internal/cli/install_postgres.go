package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/guard/database"
	"github.com/leasefence/leasefence/internal/guard/database/triggers"
)

// databaseCommand runs cmd on the database that its --resource names.
func databaseCommand(cmd *cobra.Command, run func(cmd *cobra.Command, db database.Database) error) *cobra.Command {
	var resource string
	addDatabaseFlag(cmd, &resource)
	return holderCommand(cmd, func(cmd *cobra.Command, a *agent.Agent, _ []string) error {
		db, err := database.Named(a.Project, resource)
		if err != nil {
			return err
		}
		return run(cmd, db)
	})
}

func installPostgresCommand() *cobra.Command {
	var options triggers.Options
	cmd := &cobra.Command{
		Use:   "postgres",
		Short: "Add the triggers that fence every client of the project's PostgreSQL database",
		Long: "Add the triggers that fence every client of the project's PostgreSQL database, and the function\n" +
			"leasefence.fence. From then on, DDL and writes to a migration tool's version table need a current\n" +
			"lease: run the tool under `leasefence run`. The database's URL must be a superuser's.",
		Example: "  leasefence install postgres\n  leasefence run db/migrations -- make migrate",
	}
	cmd.Flags().StringArrayVar(&options.Tables, "table", nil, "also fence the version table of this `name` (repeatable)")
	cmd.Flags().StringArrayVar(&options.Roles, "role", nil, "let this `role` seal and migrate, beside the database's owner (repeatable)")
	cmd.Flags().BoolVar(&options.FunctionOnly, "function-only", false, "add leasefence.fence and no triggers, which needs no superuser")
	cmd.MarkFlagsMutuallyExclusive("table", "function-only")
	return databaseCommand(cmd, func(cmd *cobra.Command, db database.Database) error {
		tables, err := triggers.Install(cmd.Context(), db.Fence, options)
		if err != nil {
			return err
		}
		result := struct {
			Database      string   `json:"database"`
			Triggers      bool     `json:"triggers"`
			VersionTables []string `json:"version_tables"`
		}{db.Address, !options.FunctionOnly, append([]string{}, tables...)}
		return printResult(cmd, result, func(w io.Writer) {
			if options.FunctionOnly {
				fmt.Fprintf(w, "installed the function leasefence.fence in %s\n", api.Printable(result.Database))
				return
			}
			fmt.Fprintf(w, "installed the triggers and the function leasefence.fence in %s\n", api.Printable(result.Database))
			for _, table := range tables {
				fmt.Fprintf(w, "fenced the version table %s\n", api.Printable(table))
			}
			fmt.Fprintf(w, "DDL there now needs a lease: leasefence run %s -- COMMAND\n", api.ShellQuote(db.Resource.Name))
		})
	})
}

func uninstallPostgresCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "postgres", Short: "Remove the triggers and functions from the project's PostgreSQL database"}
	return databaseCommand(cmd, func(cmd *cobra.Command, db database.Database) error {
		kept, err := triggers.Uninstall(cmd.Context(), db.Fence)
		if err != nil {
			return err
		}
		result := struct {
			Database    string `json:"database"`
			RecordsKept bool   `json:"records_kept"`
		}{db.Address, kept}
		return printResult(cmd, result, func(w io.Writer) {
			fmt.Fprintf(w, "%s has no leasefence triggers or functions now\n", api.Printable(result.Database))
			if kept {
				fmt.Fprintln(w, "kept the fence and the migration records, in the schema leasefence")
			}
		})
	})
}
