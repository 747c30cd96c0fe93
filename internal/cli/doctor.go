package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/cli/doctor"
)

func init() { register("", doctorCommand) }

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up, and show the guarantee that each resource really has",
		Long: "Check the service, key, clock and store, and this project's remote, databases and harnesses. Show the\n" +
			"guarantee that each resource really has, with the command that would strengthen it.\n\n" +
			"It takes no lease and changes no branch, table or file. It exits 1 if a check fails; warnings exit 0.",
		GroupID: groupOperate,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts, err := agentOptions(cmd)
			if err != nil {
				return err
			}
			report := doctor.Examine(cmd.Context(), opts)
			if err := printResult(cmd, report, func(w io.Writer) { fmt.Fprint(w, report.Text()) }); err != nil || report.Status != doctor.Fail {
				return err
			}
			return exitStatus(exitFailure)
		},
	}
	config.AddClientFlags(cmd.Flags())
	return cmd
}
