package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
)

// namedHolder is --holder if it is on the command line. One from the
// environment says who is asking, and must not narrow the answer.
func namedHolder(cmd *cobra.Command) string {
	if flag := cmd.Flags().Lookup("holder"); flag.Changed {
		return flag.Value.String()
	}
	return ""
}

func checkCommand() *cobra.Command {
	var secret string
	cmd := holderCommand(&cobra.Command{
		Use:   "check RESOURCE TOKEN",
		Short: "Say whether a token's lease is held now and covers a resource",
		Long:  "Say whether a token's lease is held now and covers a resource.\nExits 0 if so, 75 if it has lapsed and nobody else has had it, and 77 if it is FENCED.",
		Args:  cobra.ExactArgs(2),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		token, err := api.ParseToken(args[1])
		if err != nil {
			return api.Invalidf("TOKEN", "%v", err)
		}
		if cmd.Flags().Changed("secret") && secret == "" {
			return api.Invalidf("secret", "it is empty; give the lease's secret, which `run` sets as LEASEFENCE_SECRET")
		}
		resource, err := subject(a, args)
		if err != nil {
			return err
		}
		lease, err := a.Service.Check(cmd.Context(), api.CheckRequest{Resource: resource.Name, Token: token, Holder: namedHolder(cmd), Secret: secret})
		if err != nil {
			return err
		}
		return printResult(cmd, lease, func(w io.Writer) { printLeases(w, []api.Lease{lease}) })
	})
	cmd.Flags().StringVar(&secret, "secret", "", "require this to be the lease's `secret`, since anyone can copy a token")
	cmd.Flags().Lookup("holder").Usage = "require the lease to be this `holder`'s"
	return cmd
}

func leasesCommand() *cobra.Command {
	cmd := holderCommand(&cobra.Command{
		Use:   "leases [RESOURCE]",
		Short: "List everyone's held and lapsed leases",
		Args:  cobra.MaximumNArgs(1),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		// An empty argument, as from an unset variable, lists them all.
		resource, err := subject(a, slices.DeleteFunc(args, func(arg string) bool { return arg == "" }))
		if err != nil {
			return err
		}
		query := api.LeasesQuery{Holder: namedHolder(cmd), Resource: resource.Name, Limit: 1000}
		all := api.LeaseList{Leases: []api.Lease{}}
		for more := true; more; more = query.After != "" {
			page, err := a.Service.Leases(cmd.Context(), query)
			if err != nil {
				return err
			}
			all.Leases, all.AsOf, query.After = append(all.Leases, page.Leases...), page.AsOf, page.Next
		}
		return printResult(cmd, all, func(w io.Writer) {
			if len(all.Leases) == 0 {
				fmt.Fprintf(w, "No leases in the namespace %s.\n", a.Service.Namespace())
				return
			}
			printLeases(w, all.Leases)
		})
	})
	cmd.Flags().Lookup("holder").Usage = "list only this `holder`'s"
	return cmd
}

func printLeases(w io.Writer, leases []api.Lease) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RESOURCES\tHOLDER\tTOKEN\tSTATE\tPURPOSE")
	for _, l := range leases {
		state, left := string(l.State), l.ExpiresAt.Sub(l.AsOf).Round(time.Second)
		switch l.State {
		case api.StateHeld:
			state = fmt.Sprintf("held, %s left", left)
		case api.StateLapsed:
			state = fmt.Sprintf("lapsed %s ago", -left)
		default:
		}
		if l.Mode == api.ModeShared {
			state += " (shared)"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", api.Printable(api.Clip(strings.Join(l.Resources, ", "), 200)),
			api.Printable(l.Holder), l.Token, state, api.Printable(api.Clip(l.Purpose, 80)))
	}
	_ = table.Flush()
}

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
