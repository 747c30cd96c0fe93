package cli

import (
	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/cli/version"
	"github.com/leasefence/leasefence/internal/harness/mcp"
)

const mcpDetails = `Serve leases and guarded writes as MCP tools on stdin and stdout.

The holder is named by the _holder argument that a hook adds, then LEASEFENCE_HOLDER, then the
thread id that Codex sends, and otherwise as for any command. A hook also adds _dir for the caller's
work tree, except in Codex.

Other holders' names and notes appear in results quoted, escaped and cut short.`

func mcpCommand() *cobra.Command {
	var dir string
	var leasesOnly bool
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve leases and guarded writes as MCP tools on stdin and stdout",
		Long:  mcpDetails,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := agentOptions(cmd)
			if err != nil {
				return err
			}
			options.Dir = dir
			return mcp.Serve(cmd.Context(), version.String(), options, leasesOnly)
		},
	}
	config.AddClientFlags(cmd.Flags())
	cmd.Flags().StringVar(&dir, "dir", "", "work in this `folder` of the project, for a client that starts its servers elsewhere")
	cmd.Flags().BoolVar(&leasesOnly, "leases-only", false, "offer only the tools that read state and lease, for a harness with hooks")
	return cmd
}
