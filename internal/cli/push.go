package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/push"
)

func init() { register("", pushCommand) }

func pushCommand() *cobra.Command {
	var request push.Request
	cmd := &cobra.Command{
		Use:   "push [BRANCH]",
		Short: "Push a branch through its fence",
		Long: `Push a local branch, by default the one checked out, to the branch of that name
on the project's remote. It needs a lease on git:BRANCH.

There is no --force: you may amend, rebase or drop your own commits. A push that
drops or silently undoes anyone else's is FENCED, unless it says --take-over. Put --
before a name that starts with a dash.`,
		GroupID: groupWrite,
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVarP(&request.Delete, "delete", "d", false, "delete BRANCH on the remote")
	cmd.Flags().BoolVarP(&request.SetUpstream, "set-upstream", "u", false, "make the local branch track the remote's")
	cmd.Flags().BoolVar(&request.TakeOver, "take-over", false, "drop or undo others' commits on purpose; they are kept for 30 days")
	return holderCommand(cmd, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		if len(args) == 1 {
			request.Branch = args[0]
		}
		// Under --json, standard error is for the error alone.
		if !wantsJSON(cmd) {
			request.Output = cmd.ErrOrStderr()
		}
		pushed, err := push.Push(cmd.Context(), a, request)
		if err != nil {
			return err
		}
		return printResult(cmd, pushed, func(w io.Writer) { fmt.Fprint(w, pushed.Text()) })
	})
}
