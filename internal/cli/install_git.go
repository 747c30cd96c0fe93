package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/push"
	"github.com/leasefence/leasefence/internal/agent/worktree"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/guard/git"
)

const installGitDetails = `

The remote is origin, or the one that the project file names. So that an editor can push, the alias
has the service's URL, but no API key, and the program's path. Where that path is absent, as in a
container, leasefence on PATH is used.

For a project in a subfolder, install from there. A clone's pushes are checked against one project:
that at its top, or else the last one installed. In any other, doctor fails.

The remote must have one push URL. If that differs from its fetch URL, or git is older than 2.36,
the install replaces the push URL instead, and libgit2 cannot push to it.

The install follows the remote to a new name or URL; to choose another remote, uninstall first. For
that, a push to any URL that was no other remote's at the install passes through the program, and is
checked if its host and path are the remote's. So does a fetch from the remote's other usual URLs,
which are git@HOST:PATH.git, ssh://git@HOST/PATH.git and https://HOST/PATH.git.

No rule of git's catches any other push URL that is set later, or a new URL that was another remote's
or that your own pushInsteadOf matches. From git 2.54 on, a hook in the config stops that push and
mends the install. With an older git, --no-verify or jj, it goes around the guard, and doctor fails.`

func installGitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "git",
		Short: "Fence plain `git push` in this clone and its work trees",
		Long: `Send git's pushes to the project's remote through leasefence. No push can then lose
another's commit, and a protected branch goes through its fence, under a lease taken for
that push if you have none. Fetching from it is untouched. Run it again after moving
the service.` + installGitDetails,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := project.Find("")
			if err != nil {
				return err
			}
			changed, err := installGit(cmd, p)
			if err != nil {
				return err
			}
			return printResult(cmd, map[string]any{"remote": p.Remote, "changed": changed}, func(w io.Writer) {
				fmt.Fprintf(w, "`git push` to %q is fenced in this clone and its work trees.\n", p.Remote)
				if !slices.ContainsFunc(p.Resources, func(r project.Resource) bool { _, ok := project.Branch(r.Resource); return ok }) {
					fmt.Fprintf(w, "No push can lose a commit, but no branch needs a lease yet. List one, such as git:main, in %s.\n", project.FileName)
				}
			})
		},
	}
}

func installGit(cmd *cobra.Command, p *project.Project) (changed bool, err error) {
	program, err := gitHookProgram()
	if err != nil {
		return false, err
	}
	p.Getenv = func(name string) string {
		if name == "LEASEFENCE_CONFIG" {
			return cmp.Or(cmd.Flag("config").Value.String(), os.Getenv(name))
		}
		return os.Getenv(name)
	}
	return push.Install(cmd.Context(), p, program)
}

func uninstallGitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "git",
		Short: "Stop fencing plain `git push` in this clone",
		RunE: func(cmd *cobra.Command, _ []string) error {
			// This is the way out when the project file is what is broken.
			p, err := project.Locate("")
			if err != nil {
				return err
			}
			removed, err := git.Of(p).Uninstall(cmd.Context())
			if err != nil {
				return err
			}
			return printResult(cmd, map[string]bool{"removed": removed}, func(w io.Writer) {
				if removed {
					fmt.Fprintln(w, "`git push` is no longer fenced in this clone.")
				} else {
					fmt.Fprintln(w, "`git push` was not fenced in this clone.")
				}
			})
		},
	}
}

func gitRemoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    git.HelperCommand + " REMOTE URL",
		Short:  "What `git push` runs after `install git`",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
	}
	config.AddClientFlags(cmd.Flags())
	around := cmd.Flags().Bool("around", false, "answer the pre-push hook, for a push that no rule has sent here")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := agentOptions(cmd)
		if err != nil {
			return err
		}
		if opts.Dir, err = pushedProject(); err != nil {
			return err
		}
		if *around {
			p, err := project.Find(opts.Dir)
			if err == nil {
				fmt.Fprint(cmd.OutOrStdout(), push.Around(cmd.Context(), p, args[0]))
			}
			return err
		}
		// With these caught, an interrupted push still releases the lease that it took.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return push.Serve(ctx, opts, args[0], args[1], cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

// pushedProject returns where the helper's project is. Git pins its helper to one folder
// with GIT_DIR, which would mislead it in a subfolder or in another work tree. So that
// is dropped where git finds the same repository without it.
func pushedProject() (string, error) {
	top, err := os.Getwd()
	if err != nil {
		return "", err
	}
	if named := os.Getenv("GIT_DIR"); named != "" && (os.Getenv("GIT_WORK_TREE") != "" || !worktree.HasGitDir(top, named)) {
		return top, nil
	}
	return git.PushedProject(top), os.Unsetenv("GIT_DIR")
}
