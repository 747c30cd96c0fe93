// Package cli is the leasefence command. It parses arguments, joins the parts
// and prints; the rules live in the packages that it calls. It alone may import
// both the service and the agent side.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/cli/version"
	"github.com/leasefence/leasefence/internal/guard/git"
)

// Main runs the command line of this process and returns its exit code.
func Main() int {
	// The first garbage collection is put off, so that a short command needs none. It restores the usual pace.
	runtime.AddCleanup(new([16]byte), func(usual int) { debug.SetGCPercent(usual) }, debug.SetGCPercent(600))
	root := newRoot(os.Args[1:]...)
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	return report(cmd, os.Stderr, err)
}

type commands = map[string]func() *cobra.Command

// sections lists the commands under their headings in the help text.
func sections() []section {
	return []section{
		{"Hold leases:", commands{
			"acquire": acquireCommand, "release": releaseCommand, "renew": renewCommand, "run": runCommand,
			"seal": sealCommand, "status": holderStatusCommand,
		}},
		{"Write through a fence:", commands{
			"migrate": migrateCommand, "push": pushCommand, "read": readCommand, "write": writeCommand,
		}},
		{"Look, and change no lease:", commands{
			"check": checkCommand, "leases": leasesCommand, "state": stateCommand, "stats": statsCommand,
			"timeline": timelineCommand,
		}},
		{"Set up enforcement and harnesses:", commands{
			"hook": hookCommand, "install": installCommand, "mcp": mcpCommand, "prompt": promptCommand,
			"scrub": scrubCommand, "uninstall": uninstallCommand,
			git.HelperCommand: gitRemoteCommand, gitHookName: gitHookCommand,
		}},
		{"Operate:", commands{
			"backup": backupCommand, "completion": completionCommand, "demo": demoCommand, "doctor": doctorCommand,
			"floor": floorCommand, "init": initCommand, "keygen": keygenCommand, "revoke": revokeCommand,
			"serve": serveCommand, "version": versionCommand,
		}},
	}
}

type section struct {
	title    string
	commands commands
}

// newRoot builds only the command that args start with, if they do, since building
// them all takes longer than most commands' own work.
func newRoot(args ...string) *cobra.Command {
	root := &cobra.Command{
		Use:           "leasefence",
		Short:         "Leases and fences for coding agents that share a repo and a database",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().Bool(jsonFlag, false, "print results, and errors, as JSON")
	config.AddFileFlag(root.PersistentFlags())
	root.SetFlagErrorFunc(usageError)

	all := sections()
	named := len(args) > 0 && slices.ContainsFunc(all, func(s section) bool { return s.commands[args[0]] != nil })
	for _, s := range all {
		root.AddGroup(&cobra.Group{ID: s.title, Title: s.title})
		for name, build := range s.commands {
			if !named || name == args[0] {
				cmd := build()
				cmd.GroupID = s.title
				root.AddCommand(cmd)
			}
		}
	}
	refuseBadArguments(root)
	return root
}

// refuseBadArguments makes a wrong argument or an unknown subcommand INVALID
// throughout the tree. Cobra alone prints help and exits 0 for the latter.
func refuseBadArguments(cmd *cobra.Command) {
	if !cmd.Runnable() {
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		cmd.Args = noUnknownCommand
	}
	check := cmd.Args
	if check == nil {
		check = cobra.NoArgs
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		for _, err := range []error{check(cmd, args), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()} {
			if err != nil {
				return usageError(cmd, err)
			}
		}
		return nil
	}
	for _, child := range cmd.Commands() {
		refuseBadArguments(child)
	}
}

func noUnknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return api.Errorf(api.CodeInvalid, "unknown command %q (did you mean %s?)", args[0], strings.Join(near, " or "))
	}
	return api.Errorf(api.CodeInvalid, "unknown command %q", args[0])
}

func usageError(cmd *cobra.Command, err error) error {
	return api.Errorf(api.CodeInvalid, "%s. Usage: %s; see `%s --help`", problem(err).Detail, cmd.UseLine(), cmd.CommandPath())
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return printResult(cmd, build, func(w io.Writer) {
				fmt.Fprintf(w, "leasefence %s (%s, %s)\n", build.Version, build.Go, build.Platform)
			})
		},
	}
}
