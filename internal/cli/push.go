package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/push"
)

const pushDetails = `

The lease must name that very branch: git:feat keeps others from leasing git:feat/x, but does not
let you push it. It prompts for a password only if GIT_TERMINAL_PROMPT=1. It exits 77 if it is
FENCED or the branch has moved, and 1 for git's other errors.

On a branch with no fence, a commit is yours if your work tree made it, or if it has your email and
your local branch once had it. A version that was amended elsewhere is not, until you have had it.
With no reflog, the email decides. On a branch with a fence, it must have your email or have been
made by your work tree, and you must have first pushed it there. What another holder pushed from
your work tree counts too, unless they have been active since your session or lease began. A fenced
"git push" follows the same rule.

If the connection drops, the guard either finds the push on the remote or makes sure that it can no
longer land. If it cannot reach the remote, the next push finds out.`

func pushCommand() *cobra.Command {
	var request push.Request
	cmd := &cobra.Command{
		Use:   "push [BRANCH]",
		Short: "Push a branch through its fence",
		Long: `Push a local branch, by default the one checked out, to the branch of that name
on the project's remote. It needs a lease on git:BRANCH.

There is no --force: you may amend, rebase or drop your own commits. A push that
drops or silently undoes anyone else's is FENCED, unless it says --take-over. Put --
before a name that starts with a dash.` + pushDetails,
		Args: cobra.MaximumNArgs(1),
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
