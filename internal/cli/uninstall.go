package cli

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/harness/install"
)

const uninstallDetails = `

It also leaves .leasefence/, .git/leasefence/, refs/leasefence/* on the remote, and the hooks in
commits, which run again when one is checked out. The database keeps its leasefence schema or
leasefence_* tables if you used migrate or the triggers. The local service stays, with the data and
state_dir folders, and so does a link to the program in ~/.local/bin.`

func uninstallCommand() *cobra.Command {
	result := harnessResult{}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Undo the install in this clone and all its work trees, or only the part that you name",
		Long: "Take Leasefence out of every harness's settings, in all the work trees of this clone, and stop\n" +
			"fencing `git push`. The project file stays." + uninstallDetails,
		Args: noUnknownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// This is the way out when the project file is what is broken.
			p, err := project.Locate("")
			if err != nil {
				return err
			}
			if result.Changes, err = uninstallHarnesses(cmd, p, result.DryRun); err != nil {
				return err
			}
			if result.DryRun {
				return printResult(cmd, result, result.print)
			}
			removed, err := git.Of(p).Uninstall(cmd.Context())
			if err != nil && !errors.Is(err, git.ErrNoRemote) {
				return err
			}
			if removed {
				result.Next = append(result.Next, "`git push` is no longer fenced in this clone.")
			}
			if len(toCommit(cmd, p, result.Changes)) > 0 {
				result.Next = append(result.Next, "A commit of these changes removes the hooks for your teammates too.")
			}
			return printResult(cmd, result, result.print)
		},
	}
	cmd.Flags().BoolVar(&result.DryRun, "dry-run", false, "show the changes to files, and make none")
	cmd.AddCommand(uninstallGitCommand(), uninstallGitServerCommand(), uninstallPostgresCommand(),
		serviceCommand(false, "Stop the local service, and remove its unit", "Its store is kept."))
	for _, h := range install.Harnesses() {
		cmd.AddCommand(harnessCommand(h, "Take Leasefence out of every work tree's settings for "+h.Title, h.Uninstall, finishUninstall))
	}
	return cmd
}

// uninstallHarnesses takes in the clone's other projects, since `git push` stops
// being fenced for them too.
func uninstallHarnesses(cmd *cobra.Command, p *project.Project, dryRun bool) (install.Plan, error) {
	listed, _ := gitcmd.Git{Dir: p.Root}.Run(cmd.Context(),
		"ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ":(top,glob)**/"+project.FileName)
	all := install.Plan{}
	// The last name is empty, and stands for this project.
	for name := range strings.SplitSeq(listed, "\x00") {
		one, err := project.Locate(filepath.Join(p.Root, filepath.Dir(name)))
		if err != nil || (name != "" && one.Root == p.Root) {
			continue
		}
		changes, err := install.Uninstall(one, install.Harnesses()...)
		if err == nil && !dryRun {
			err = changes.Apply()
		}
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			if !filepath.IsAbs(c.Path) {
				c.Path = filepath.ToSlash(filepath.Join(filepath.Dir(name), c.Path))
			}
		}
		all = append(all, changes...)
	}
	return all, nil
}
