package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/policy"
	"github.com/leasefence/leasefence/internal/harness/prompt"
)

func promptCommand() *cobra.Command {
	var summariser bool
	cmd := &cobra.Command{
		Use:   "prompt",
		Short: "Print the ownership rule, for a system prompt",
		RunE: func(cmd *cobra.Command, _ []string) error {
			text := prompt.Rule
			if summariser {
				text = prompt.Summariser
			} else if p, err := project.Find(""); err == nil {
				text = policy.Instructions(p)
			}
			return printResult(cmd, map[string]string{"text": text}, func(w io.Writer) { fmt.Fprintln(w, text) })
		},
	}
	cmd.Flags().BoolVar(&summariser, "summariser", false, "print instead the instruction for whatever summarises the conversation")
	return cmd
}
