package cli

import (
	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/config"
	"github.com/leasefence/leasefence/internal/harness/mcp"
)

func init() { register("", mcpCommand) }

func mcpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "mcp",
		Short:   "Serve leases and guarded writes as MCP tools on stdin and stdout",
		GroupID: groupHarness,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := agentOptions(cmd)
			if err != nil {
				return err
			}
			return mcp.Serve(cmd.Context(), options)
		},
	}
	config.AddClientFlags(cmd.Flags())
	return cmd
}
