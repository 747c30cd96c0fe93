package cli

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/harness/install"
	"github.com/leasefence/leasefence/internal/harness/policy"
)

// harnessResult is what install and uninstall print for a harness.
type harnessResult struct {
	Harness string       `json:"harness,omitzero"`
	DryRun  bool         `json:"dry_run"`
	Changes install.Plan `json:"changes"`
	// Granted are the commands that an agent may now run without asking.
	Granted []string `json:"granted,omitzero"`
	Next    []string `json:"next,omitzero"`
}

func harnessCommand(h install.Harness, short string, plan func(*project.Project) (install.Plan, error),
	finish func(*cobra.Command, install.Harness, *project.Project, *harnessResult) error,
) *cobra.Command {
	result := harnessResult{Harness: h.Name}
	cmd := &cobra.Command{
		Use:   h.Name,
		Short: short,
		Long:  short + ".\n\nEverything else in the files is kept, and the command is safe to repeat.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := project.Find("")
			if err != nil {
				return err
			}
			if result.Changes, err = plan(p); err != nil {
				return err
			}
			if !result.DryRun {
				if err := result.Changes.Apply(); err != nil {
					return err
				}
			}
			if err := finish(cmd, h, p, &result); err != nil {
				return err
			}
			return printResult(cmd, result, result.print)
		},
	}
	cmd.Flags().BoolVar(&result.DryRun, "dry-run", false, "show the changes, and make none")
	return cmd
}

func noRemoteYet(name string) string {
	return fmt.Sprintf("`git push` is not fenced, since there is no remote %q. Add it, or name yours as `remote` in %s, "+
		"then run `leasefence install git`.", name, project.FileName)
}

func grantedCommands() (granted []string) {
	for _, name := range policy.SafeCommands {
		granted = append(granted, "leasefence "+name)
	}
	return granted
}

func finishInstall(cmd *cobra.Command, h install.Harness, p *project.Project, result *harnessResult) error {
	if h.Grants {
		result.Granted = grantedCommands()
		if h.GrantsTools {
			for _, name := range hooks.SafeTools {
				result.Granted = append(result.Granted, "the MCP tool "+name)
			}
		}
	}
	if result.DryRun {
		return nil
	}
	result.Next = reachable(cmd)
	next := func(step string) { result.Next = append(result.Next, step) }
	switch _, err := installGit(cmd, p); {
	case errors.Is(err, git.ErrNoRemote):
		next(noRemoteYet(p.Remote))
	case err != nil:
		return fmt.Errorf("%s is set up, but `git push` is not fenced: %w", h.Title, err)
	default:
		next(fmt.Sprintf("`git push` to %q is fenced in this clone and its work trees.", p.Remote))
	}
	if paths := toCommit(cmd, p, result.Changes); len(paths) > 0 {
		next("Commit, for your teammates: " + strings.Join(paths, " "))
	}
	next(h.Next)
	for _, obstacle := range h.Check(p).Obstacles {
		next("The hooks will not fire yet: " + obstacle + ".")
	}
	if why := install.FindProgram().OffPath; why != "" {
		next("Put leasefence on PATH: " + h.Title + " starts it by that name, and it is " + why + ".")
	}
	if len(p.Resources) == 0 {
		next("List what to protect in " + project.FileName + " (`leasefence init` writes one): it names nothing yet.")
	}
	return nil
}

// finishUninstall leaves the push fenced, since people and other harnesses use it too.
func finishUninstall(cmd *cobra.Command, _ install.Harness, p *project.Project, result *harnessResult) error {
	if fenced, _ := git.Of(p).Installed(cmd.Context()); fenced {
		result.Next = []string{"`git push` stays fenced until you run `leasefence uninstall git`."}
	}
	return nil
}

func (r harnessResult) print(w io.Writer) {
	printChanges(w, r.Changes, r.DryRun)
	if r.Granted != nil {
		fmt.Fprintf(w, "Granted, with no prompt and outside the sandbox: %s. Your own rules still decide every other command.\n", strings.Join(r.Granted, ", "))
	}
	for _, step := range r.Next {
		fmt.Fprintln(w, api.Printable(step))
	}
}

func printChanges(w io.Writer, changes install.Plan, dryRun bool) {
	if len(changes) == 0 {
		fmt.Fprintln(w, "Nothing to change.")
	}
	for _, c := range changes {
		if !dryRun {
			fmt.Fprintf(w, "%sd %s: %s\n", c.Action, api.Printable(c.Path), strings.Join(c.Parts, ", "))
			continue
		}
		fmt.Fprintf(w, "would %s %s: %s\n", c.Action, api.Printable(c.Path), strings.Join(c.Parts, ", "))
		printLines(w, string(diff.Diff(path.Join("a", c.Path), []byte(c.Before), path.Join("b", c.Path), []byte(c.After))))
	}
}
