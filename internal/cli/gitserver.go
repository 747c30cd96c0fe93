package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/receive"
)

const gitHookName = "git-receive-hook"

const gitServerDetails = `

It turns on push options and atomic pushes, and points core.hooksPath at scripts that also run your
own hooks. Install again if you change core.hooksPath, or add a hook other than pre-receive, update,
post-receive, post-update and reference-transaction. "uninstall git-server DIR" restores the
settings, and keeps the fences and the log of overrides.`

func installGitServerCommand() *cobra.Command {
	var options receive.Options
	cmd := &cobra.Command{
		Use:   "git-server DIR",
		Short: "Make a self-hosted git remote refuse pushes without the current lease",
		Long: `Install receive hooks in the repository DIR, on the remote's host. The guarded
branches then take "leasefence push", and a plain push under "leasefence run" with

  git push -o fence=$LEASEFENCE_TOKEN -o fence-secret=$LEASEFENCE_SECRET

and nothing else. The repository's own hooks keep running. Run it again to change
the branches, or after moving the leasefence program.` + gitServerDetails,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			program, err := gitHookProgram()
			if err != nil {
				return err
			}
			options.Command = []string{program, gitHookName}
			installed, err := receive.Install(cmd.Context(), args[0], options)
			if err != nil {
				return err
			}
			return printResult(cmd, installed, func(w io.Writer) {
				fmt.Fprintf(w, "Installed receive hooks in %s.\nBranches that match %q now take pushes only under a lease.\n",
					api.Printable(installed.GitDir), installed.Branches)
				if installed.AdminKey != "" {
					fmt.Fprintf(w, "An admin gets through with this key, which is shown only now. Keep it from the agents:\n"+
						"  git push -o fence-admin=%s -o fence-reason='why'\n", installed.AdminKey)
				}
				fmt.Fprintf(w, "Each use of the admin key is recorded in %s.\n", api.Printable(installed.OverrideLog))
			})
		},
	}
	cmd.Flags().StringArrayVar(&options.Branches, "branch", nil,
		"guard the branches that match this `pattern`, and those below them; repeatable (default: as installed before, or all)")
	cmd.Flags().BoolVar(&options.NewAdminKey, "new-admin-key", false, "replace the admin key, and print the new one")
	return cmd
}

// gitHookProgram returns this program's path. It prefers the one on PATH, which
// is often a link that outlives an upgrade.
func gitHookProgram() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if onPath, err := exec.LookPath("leasefence"); err == nil && filepath.IsAbs(onPath) {
		a, errA := os.Stat(self)
		b, errB := os.Stat(onPath)
		if errA == nil && errB == nil && os.SameFile(a, b) {
			return onPath, nil
		}
	}
	return self, nil
}

func uninstallGitServerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "git-server DIR",
		Short: "Take the receive hooks off a git remote",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			removed, err := receive.Uninstall(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			text := "%s has no receive hooks of ours.\n"
			if removed {
				text = "Removed the receive hooks from %s. Its fences stay, and still stop a stale `leasefence push`.\n"
			}
			return printText(cmd, map[string]bool{"removed": removed}, fmt.Sprintf(text, api.Printable(args[0])))
		},
	}
}

func gitHookCommand() *cobra.Command {
	return &cobra.Command{
		Use:    gitHookName + " HOOK PID [STATE]",
		Short:  "What the receive hooks of `install git-server` run",
		Hidden: true,
		Args:   cobra.RangeArgs(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			return receive.Run(cmd.Context(), args, cmd.InOrStdin())
		},
	}
}
