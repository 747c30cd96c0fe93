package cli

import (
	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/cli/doctor"
)

const doctorDetails = `

The areas that it checks are:

  service   fails if no server is ready; warns if one is not, or if plain HTTP leaves this machine
  store     warns if Redis's settings can lose a grant
  key       fails if it is missing, unknown or for another namespace; warns if it cannot write
            what is protected, or if a remote service has no keys
  clock     warns if the store's clock is over 2 s from this machine's
  project   fails if the project file is invalid; warns if it is missing or lists nothing
  holder    fails if its folder cannot be read; warns if it was fenced and has not read the state
  remote, branch, push
            fail if you cannot push, or if "install git" no longer works; warn if the host refuses
            the fence, or if its hooks leave out a protected branch
  database  fails if it is unreachable, half migrated, fenced in another namespace, or has a
            disabled trigger
  file      fails if the file of fences is damaged
  tokens    fails if you must raise the floor; warns if a fence is ahead of the service's counter,
            or cannot be read
  harness   fails if its hooks would not run; warns if an install would renew them

To see how the remote treats a push, it tries to delete refs/leasefence/probe, which never exists,
so the host's hooks and logs see that request. It cannot see whether a disk honours fsync.`

func doctorCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up, and show the guarantee that each resource really has",
		Long: "Check the service, key, clock and store, and this project's remote, databases and harnesses. Show the\n" +
			"guarantee that each resource really has, with the command that would strengthen it.\n\n" +
			"It takes no lease and changes no branch, table or file. It exits 1 if a check fails; warnings exit 0." + doctorDetails,
	}, func(cmd *cobra.Command, opts agent.Options, _ []string) error {
		report := doctor.Examine(cmd.Context(), opts)
		if err := printText(cmd, report, report.Text()); err != nil || report.Status != doctor.Fail {
			return err
		}
		return exitStatus(exitFailure)
	})
}
