package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/harness/install"
	"github.com/leasefence/leasefence/internal/agent/project"
)

func init() {
	for _, h := range install.Harnesses() {
		register("install", func() *cobra.Command {
			return harnessCommand(h, "Set this project up for "+h.Title, h.Install, func(p *project.Project) []string { return nextSteps(h, p) })
		})
		register("uninstall", func() *cobra.Command {
			return harnessCommand(h, "Take Leasefence out of this project's files for "+h.Title, h.Uninstall, func(*project.Project) []string { return nil })
		})
	}
}

// harnessResult is what install and uninstall print for a harness.
type harnessResult struct {
	Harness string       `json:"harness"`
	DryRun  bool         `json:"dry_run"`
	Changes install.Plan `json:"changes"`
	Next    []string     `json:"next,omitzero"`
}

func harnessCommand(h install.Harness, short string, plan func(*project.Project) (install.Plan, error), next func(*project.Project) []string) *cobra.Command {
	result := harnessResult{Harness: h.Name}
	cmd := &cobra.Command{
		Use:   h.Name,
		Short: short,
		Long:  short + ".\n\nEverything else in the files is kept, and the command is safe to repeat.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.Getwd()
			if err != nil {
				return err
			}
			p, err := project.Find(dir)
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
				result.Next = next(p)
			}
			return printResult(cmd, result, result.print)
		},
	}
	cmd.Flags().BoolVar(&result.DryRun, "dry-run", false, "show the changes, and make none")
	return cmd
}

func nextSteps(h install.Harness, p *project.Project) []string {
	steps := []string{h.Next}
	if _, err := exec.LookPath("leasefence"); err != nil {
		steps = append(steps, "Put leasefence on PATH: "+h.Title+" starts it by that name.")
	}
	if len(p.Resources) == 0 {
		steps = append(steps, "List what to protect in "+project.FileName+" (`leasefence init` writes one): it names nothing yet.")
	}
	return steps
}

func (r harnessResult) print(w io.Writer) {
	if len(r.Changes) == 0 {
		fmt.Fprintln(w, "Nothing to change.")
	}
	for _, c := range r.Changes {
		if !r.DryRun {
			fmt.Fprintf(w, "%sd %s: %s\n", c.Action, c.Path, strings.Join(c.Parts, ", "))
			continue
		}
		fmt.Fprintf(w, "would %s %s: %s\n", c.Action, c.Path, strings.Join(c.Parts, ", "))
		for line := range strings.Lines(string(diff.Diff("a/"+c.Path, []byte(c.Before), "b/"+c.Path, []byte(c.After)))) {
			fmt.Fprintln(w, api.Printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  ")))
		}
	}
	for _, step := range r.Next {
		fmt.Fprintln(w, step)
	}
}
