package cli

import (
	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
)

func backupCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:   "backup",
		Short: "Copy the running embedded store, and print the copy's folder",
		Long: "Have the service make a consistent copy of its embedded store, and print where that is on\n" +
			"the service's machine. To restore it, serve a copy of that folder with --data.",
	}, func(cmd *cobra.Command, a *agent.Agent, _ []string) error {
		backup, err := a.Service.Backup(cmd.Context())
		if err != nil {
			return err
		}
		return printText(cmd, backup, api.Printable(backup.Path)+"\n")
	})
}
