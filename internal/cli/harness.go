package cli

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/cli/version"
	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/harness/idle"
	"github.com/leasefence/leasefence/internal/harness/mcp"
	"github.com/leasefence/leasefence/internal/harness/policy"
	"github.com/leasefence/leasefence/internal/harness/prompt"
	"github.com/leasefence/leasefence/internal/harness/scrub"
	"github.com/leasefence/leasefence/internal/text"
)

const hookDetails = `

A pattern in a resource's commands is a program, in any folder, and then its arguments in order. *
and ? match within a word, and a * alone matches any words. Options may come between and anything
after, except --help and --dry-run.

The hook looks through chains, sh -c, and wrappers such as sudo, npx and docker compose exec. It
also reads Makefiles, justfiles, package scripts and shell scripts, and in a script follows the
branches that its arguments allow. One that already uses "leasefence run" is let through. It is read
for database commands only if its name or an argument has a word such as db or reset.

To know what a find would delete or edit, the hook runs it with no action. If it cannot, or that
takes over 2 s, all that is in the folders counts.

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
			event := io.MultiReader(bytes.NewReader(idle.Consumed), cmd.InOrStdin())
			output, err := h.Handle(cmd.Context(), event, func() (agent.Options, error) { return agentOptions(cmd) })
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

const mcpDetails = `Serve leases and guarded writes as MCP tools on stdin and stdout.

The holder is named by the _holder argument that a hook adds, then LEASEFENCE_HOLDER, then the
thread id that Codex sends, and otherwise as for any command. A hook also adds _dir for the caller's
work tree, except in Codex.

Other holders' names and notes appear in results quoted, escaped and cut short.`

func mcpCommand() *cobra.Command {
	var leasesOnly bool
	cmd := clientCommand(&cobra.Command{
		Use:   "mcp",
		Short: "Serve leases and guarded writes as MCP tools on stdin and stdout",
		Long:  mcpDetails,
	}, func(cmd *cobra.Command, options agent.Options, _ []string) error {
		return mcp.Serve(cmd.Context(), version.String(), options, leasesOnly)
	})
	cmd.Flags().String("dir", "", "work in this `folder` of the project, for a client that starts its servers elsewhere")
	cmd.Flags().BoolVar(&leasesOnly, "leases-only", false, "offer only the tools that read state and lease, for a harness with hooks")
	return cmd
}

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
			return printText(cmd, map[string]string{"text": text}, text+"\n")
		},
	}
	cmd.Flags().BoolVar(&summariser, "summariser", false, "print instead the instruction for whatever summarises the conversation")
	return cmd
}

const maxSummaryBytes = 4 << 20

const scrubDetails = `Read a summary of up to 4 MiB on stdin, remove its claims to hold a lease, and append the holder's
real status. It is safe to repeat, and renews no lease. If the service is down, the status says
UNKNOWN.`

func scrubCommand() *cobra.Command {
	return holderCommand(&cobra.Command{
		Use:   "scrub",
		Short: "Remove claims to hold a lease from the summary on stdin, and append the live status",
		Long:  scrubDetails,
	}, func(cmd *cobra.Command, a *agent.Agent, _ []string) error {
		summary, err := io.ReadAll(io.LimitReader(text.Reader(cmd.InOrStdin()), maxSummaryBytes+1))
		switch {
		case err != nil:
			return fmt.Errorf("reading the summary: %w", err)
		case len(summary) > maxSummaryBytes:
			return api.Invalidf("stdin", "the summary is longer than %d bytes", maxSummaryBytes)
		case !utf8.Valid(summary) || bytes.IndexByte(summary, 0) >= 0:
			return api.Invalidf("stdin", "the summary is not UTF-8 text")
		}
		scrubbed, status := scrub.Claims(string(summary), a.Holder, a.Project.Listed()...), prompt.Status(cmd.Context(), a)
		result := struct {
			Text    string   `json:"text"`
			Removed []string `json:"removed"`
			Status  string   `json:"status"`
		}{scrubbed.WithStatus(status), append([]string{}, scrubbed.Removed...), status}
		return printText(cmd, result, result.Text)
	})
}
