package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/guard/database"
)

const stateDetails = `

A text file of up to 2 KiB is printed whole, which counts as reading it. For a folder, state and
acquire only name the files that changed. They judge a file over 1 MiB by its size and time, leave
out ignored files if there are more than 5,000, and stop at 100,000.

For a branch, it shows up to 10 commits and 20 files that your checkout lacks. It asks the remote
with no prompt, and goes by the last fetch if that takes over 5 s. It moves no ref, since that would
disarm a person's --force-with-lease.

For a database, it reads a migration tool's version table only under its default name, or one given
to "install postgres --table". A version that the checkout lacks is not flagged if it has another
with that number, unless it was applied under run.

The read needs the service, but counts even if the database or the remote is unreachable.`

func stateCommand() *cobra.Command {
	cmd := holderCommand(&cobra.Command{
		Use:   "state RESOURCE...",
		Short: "Read who had a resource, and what is really in it now",
		Long: "Print the service's view of each resource, and what is in git, the database or the files.\n" +
			"After FENCED, a holder's acquires and writes are refused until it has run this." + stateDetails,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("database") {
				return nil
			}
			return cobra.MinimumNArgs(1)(cmd, args)
		},
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		args, err := withOwnDatabase(cmd, a, args)
		if err != nil {
			return err
		}
		view, err := a.State(cmd.Context(), args...)
		if err != nil {
			return err
		}
		text := view.Text()
		return printText(cmd, struct {
			agent.View
			Text string `json:"text"`
		}{view, text}, text)
	})
	addOwnDatabaseFlag(cmd, "read the database that the project's variable names, without its folder")
	return cmd
}

func holderStatusCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:   "status [RESOURCE...]",
		Short: "Show this holder's leases as they are now",
		Args:  cobra.ArbitraryArgs,
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		status, err := a.Status(cmd.Context(), args...)
		if err != nil {
			return err
		}
		text := status.Text()
		return printText(cmd, struct {
			agent.Status
			Text string `json:"text"`
		}{status, text}, text)
	})
}

// theOnlyVariable is the value of a --database that names none.
const theOnlyVariable = "auto"

func addOwnDatabaseFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().String("database", "", usage+"; with several, --database=`VARIABLE`")
	cmd.Flags().Lookup("database").NoOptDefVal = theOnlyVariable
}

// withOwnDatabase adds the resource that --database stands for, if it was given.
func withOwnDatabase(cmd *cobra.Command, a *agent.Agent, names []string) ([]string, error) {
	flag := cmd.Flags().Lookup("database")
	if !flag.Changed {
		return names, nil
	}
	variable := flag.Value.String()
	if variable == theOnlyVariable {
		variable = ""
	}
	r, err := database.OfVariable(cmd.Context(), a.Project, variable)
	return append(slices.Clip(names), r.Name), err
}
