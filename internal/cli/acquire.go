package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/text"
)

const acquireDetails = `

In a subfolder, ./plan.md is the file there. So is plan.md, if that file exists and the project file
does not protect a plan.md at the root. Patterns are refused. Put -- before a name that starts with
a dash.

An acquire that overlaps your own leases reuses them, or replaces them with one wider lease. If it
fails, you keep what you had. Your commands may run in parallel, and those on overlapping resources
wait up to 30 s for each other. If one is killed, the next recovers its lease.`

func acquireCommand() *cobra.Command {
	var req agent.AcquireRequest
	cmd := holderCommand(&cobra.Command{
		Use:   "acquire RESOURCE...",
		Short: "Take a lease, seal its resources, and print their state",
		Long: "Take one lease on all the resources, raise the fence in each, and print what is there now.\n" +
			"A resource is a path from the project's root, git:BRANCH, or any other name." + acquireDetails,
		Example: "  leasefence acquire db/migrations git:feat/billing --ttl 5m --purpose 'add invoice currency'",
		Args:    cobra.MinimumNArgs(1),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) (err error) {
		req.Resources = args
		clearLine := showQueue(cmd.Context(), a, req)
		got, err := a.Acquire(cmd.Context(), req)
		clearLine()
		if err != nil {
			return err
		}
		return printAcquired(cmd, got)
	})
	addAcquireFlags(cmd, &req)
	cmd.Flags().BoolVar(&req.Files, "files", false, "take a folder of migrations without its database, as an edit does")
	return cmd
}

func addAcquireFlags(cmd *cobra.Command, req *agent.AcquireRequest) {
	cmd.Flags().DurationVar(&req.TTL, "ttl", 0, "how long the lease lasts after each heartbeat (default: the service's)")
	cmd.Flags().DurationVar(&req.Wait, "wait", 0, "how long to wait if another holder has it")
	cmd.Flags().BoolVar(&req.Shared, "shared", false, "take a lease that other readers may share, and that cannot write")
	cmd.Flags().BoolVar(&req.Any, "any", false, "take one of the resources, whichever is free first")
	cmd.Flags().StringVar(&req.Purpose, "purpose", "", "what the lease is for, as `text` that other holders see")
}

func printAcquired(cmd *cobra.Command, got agent.Acquired) error {
	text := got.Text()
	return printText(cmd, struct {
		agent.Acquired
		Text string `json:"text"`
	}{got, text}, text)
}

func sealCommand() *cobra.Command {
	const maxGrantBytes = 16 << 20
	return holderCommand(&cobra.Command{
		Use:   "seal",
		Short: "Seal a grant made over REST, keep it, and print the state",
		Long: "Read the reply of POST /v1/acquire on stdin, raise the fence in each of its resources,\n" +
			"keep the lease for this holder's guarded writes, and print what is there now.",
	}, func(cmd *cobra.Command, a *agent.Agent, _ []string) error {
		var grant api.Grant
		if err := json.NewDecoder(text.Reader(io.LimitReader(cmd.InOrStdin(), maxGrantBytes))).Decode(&grant); err != nil {
			return api.Invalidf("stdin", "it is not the JSON reply of POST /v1/acquire: %v", err)
		}
		got, err := a.Adopt(cmd.Context(), grant)
		if err != nil {
			return err
		}
		return printAcquired(cmd, got)
	})
}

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
	var text string
	for _, l := range leases {
		text += line(l) + "\n"
	}
	return cmp.Or(failure, printText(cmd, map[string][]api.Lease{"leases": leases}, cmp.Or(text, none+"\n")))
}
