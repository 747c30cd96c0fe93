package cli

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/harness/idle"
)

const hookDetails = `

A pattern in a resource's commands is a program, in any folder, and then its arguments in order. *
and ? match within a word, and a * alone matches any words. Options may come between and anything
after, except --help and --dry-run.

The hook looks through chains, sh -c, and wrappers such as sudo, npx and docker compose exec. It
also reads Makefiles, justfiles and package scripts. One of those, or a script, that already uses
"leasefence run" is let through. A task is read for database commands only if its name has a word
such as db or reset.

It denies a call of over 32 MiB, and a shell command of over 1 MiB or 20,000 commands.

A file is a session's if it edited the file, or one of its commands was running when the file
changed. Without a session, a holder's protected files are safe from a reset, clean or stash while
it has their lease.

In an outage the user is warned once, and again if it outlasts a lease.`

func hookCommand() *cobra.Command {
	var names []string
	for _, h := range hooks.Harnesses() {
		names = append(names, h.Name)
	}
	cmd := &cobra.Command{
		Use:   "hook " + strings.Join(names, "|"),
		Short: "Answer one hook event of a harness",
		Long: "Answer one hook event of a harness, read as JSON from standard input.\n\n" +
			"The harness runs this itself once `leasefence install` has set it up." + hookDetails,
		ValidArgs: names,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			h := hooks.Harnesses()[slices.Index(names, args[0])]
			output, err := h.Handle(cmd.Context(), io.MultiReader(bytes.NewReader(idle.Consumed), cmd.InOrStdin()), func() (agent.Options, error) { return agentOptions(cmd) })
			if err != nil {
				// A higher exit code would block whatever the event was about.
				fmt.Fprintln(cmd.ErrOrStderr(), "leasefence hook:", api.Printable(err.Error()))
				return exitStatus(exitFailure)
			}
			_, err = cmd.OutOrStdout().Write(output)
			return err
		},
	}
	config.AddClientFlags(cmd.Flags())
	return cmd
}
