package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/holder"
)

func renewCommand() *cobra.Command {
	var ttl time.Duration
	cmd := holderCommand(&cobra.Command{
		Use:   "renew [RESOURCE...]",
		Short: "Extend this holder's leases, all of them by default",
		Args:  cobra.ArbitraryArgs,
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		renewed, err := a.Renew(cmd.Context(), args, ttl)
		return printOwnLeases(cmd, renewed, err, fmt.Sprintf("%q holds no lease to renew.", a.Holder),
			func(l api.Lease) string { return "Renewed " + agent.Describe(l) + "." })
	})
	cmd.Flags().DurationVar(&ttl, "ttl", 0, "a new TTL for the leases")
	return cmd
}

func releaseCommand() *cobra.Command {
	var note string
	cmd := holderCommand(&cobra.Command{
		Use:   "release [RESOURCE...]",
		Short: "End this holder's leases, all of them by default",
		Long:  "End this holder's leases that overlap the resources, or all of them. A lease ends whole.",
		Args:  cobra.ArbitraryArgs,
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		released, err := a.Release(cmd.Context(), args, note)
		return printOwnLeases(cmd, released, err, fmt.Sprintf("%q holds no lease to release.", a.Holder),
			func(l api.Lease) string {
				if l.State == api.StateHeld {
					return fmt.Sprintf("%s will be released when this command's run ends.", holder.Quote(l.Resources))
				}
				return fmt.Sprintf("Released %s, token %d.", holder.Quote(l.Resources), l.Token)
			})
	})
	cmd.Flags().StringVar(&note, "note", "", "`text` for the next holder, such as what was done")
	return cmd
}

// printOwnLeases shows the leases that a command got through, even if it failed
// on another.
func printOwnLeases(cmd *cobra.Command, leases []api.Lease, failure error, none string, line func(api.Lease) string) error {
	if failure != nil && len(leases) == 0 {
		return failure
	}
	err := printResult(cmd, map[string][]api.Lease{"leases": leases}, func(w io.Writer) {
		if len(leases) == 0 {
			fmt.Fprintln(w, none)
		}
		for _, l := range leases {
			fmt.Fprintln(w, line(l))
		}
	})
	if failure != nil {
		return failure
	}
	return err
}
