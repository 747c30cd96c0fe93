package cli

import (
	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/cli/config"
)

// agentOptions reads the settings of a command that has the client flags.
func agentOptions(cmd *cobra.Command) (agent.Options, error) {
	settings, err := config.LoadClient(cmd.Flags())
	if err != nil {
		return agent.Options{}, err
	}
	cfg, err := clientConfig(settings)
	return agent.Options{Client: cfg, Holder: settings.Holder, StateDir: settings.StateDir}, err
}

// openAgent returns the holder that a command acts for.
func openAgent(cmd *cobra.Command) (*agent.Agent, error) {
	opts, err := agentOptions(cmd)
	if err != nil {
		return nil, err
	}
	return agent.Open(opts)
}

// subject returns the resource that a command about anyone's leases names first, or
// the zero Resource if it has no argument.
func subject(a *agent.Agent, args []string) (api.Resource, error) {
	if len(args) == 0 {
		return api.Resource{}, nil
	}
	return a.Project.Subject(args[0])
}

// holderCommand gives cmd the client flags, and runs it for its holder.
func holderCommand(cmd *cobra.Command, run func(cmd *cobra.Command, a *agent.Agent, args []string) error) *cobra.Command {
	config.AddClientFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a, err := openAgent(cmd)
		if err != nil {
			return err
		}
		return run(cmd, a, args)
	}
	return cmd
}
