package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
)

func revokeCommand() *cobra.Command {
	var reason, only string
	cmd := holderCommand(&cobra.Command{
		Use:   "revoke RESOURCE",
		Short: "End the leases that overlap a resource, and shut their holders out",
		Long: "End the leases that overlap a resource. Their holders get FENCED at their next request.\n" +
			"It ends their commands on this machine, seals what this checkout can reach, and says what it could not.",
		Args: cobra.ExactArgs(1),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		resource, err := subject(a, args)
		if err != nil {
			return err
		}
		req := api.RevokeRequest{Resource: resource.Name, Reason: reason}
		if cmd.Flags().Changed("token") {
			token, err := api.ParseToken(only)
			if err != nil {
				return api.Invalidf("--token", "%v", err)
			}
			req.Token = &token
		}
		ended, err := a.Revoke(cmd.Context(), req)
		if err != nil {
			return err
		}
		return printResult(cmd, ended, func(w io.Writer) {
			if len(ended.Leases) == 0 {
				fmt.Fprintf(w, "Nothing to revoke on %q.\n", args[0])
				return
			}
			printLeases(w, ended.Leases)
			if ended.MoreLeases > 0 {
				fmt.Fprintf(w, "and %d more\n", ended.MoreLeases)
			}
			for _, what := range ended.Sealed {
				fmt.Fprintln(w, "Sealed:", api.Printable(what))
			}
			for _, what := range ended.Unsealed {
				fmt.Fprintln(w, "NOT sealed:", api.Printable(what))
			}
			if len(ended.Sealed)+len(ended.Unsealed) > 0 {
				fmt.Fprintln(w, "A command on another machine runs until its next heartbeat.")
			}
		})
	})
	cmd.Flags().StringVar(&reason, "reason", "revoked from the command line", "the `text` that the timeline and the next holder are shown")
	cmd.Flags().StringVar(&only, "token", "", "end only the lease with this `token`")
	return cmd
}
