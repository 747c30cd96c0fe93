package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent"
)

func init() {
	register("", stateCommand)
	register("", holderStatusCommand)
}

func stateCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:   "state RESOURCE...",
		Short: "Read who had a resource, and what is really in it now",
		Long: "Print the service's view of each resource, and what is in git, the database or the files.\n" +
			"After FENCED, a holder's acquires and writes are refused until it has run this.",
		GroupID: groupLook,
		Args:    cobra.MinimumNArgs(1),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		view, err := a.State(cmd.Context(), args...)
		if err != nil {
			return err
		}
		text := view.Text()
		return printResult(cmd, struct {
			agent.View
			Text string `json:"text"`
		}{view, text}, func(w io.Writer) { fmt.Fprint(w, text) })
	})
}

func holderStatusCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:     "status [RESOURCE...]",
		Short:   "Show this holder's leases as they are now",
		GroupID: groupAgent,
		Args:    cobra.ArbitraryArgs,
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		status, err := a.Status(cmd.Context(), args...)
		if err != nil {
			return err
		}
		text := status.Text()
		return printResult(cmd, struct {
			agent.Status
			Text string `json:"text"`
		}{status, text}, func(w io.Writer) { fmt.Fprint(w, text) })
	})
}
