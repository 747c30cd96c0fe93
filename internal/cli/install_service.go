package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/harness/install"
)

func serviceCommand(start bool, short, more string) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use: "service", Short: short, Long: short + ".\n\n" + more,
		RunE: func(cmd *cobra.Command, _ []string) error {
			unit, changes, err := planService(cmd, start)
			if err != nil {
				return err
			}
			if !dryRun {
				if err := applyService(cmd.Context(), unit, changes, start); err != nil {
					return err
				}
			}
			return printResult(cmd, map[string]any{"dry_run": dryRun, "changes": changes}, func(w io.Writer) {
				if printChanges(w, changes, dryRun); start && !dryRun {
					fmt.Fprintln(w, "The service starts now, and whenever you log in. Check it with `leasefence doctor`.")
				}
			})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the changes, and make none")
	return cmd
}

func planService(cmd *cobra.Command, start bool) (install.Unit, install.Plan, error) {
	program, err := gitHookProgram()
	if err != nil {
		return install.Unit{}, nil, err
	}
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	config.AddServerFlags(flags)
	flags.AddFlag(cmd.Flag("config"))
	unit, err := install.NewUnit(runtime.GOOS, program, serverVariables(flags))
	if err != nil {
		return unit, nil, err
	}
	plan := unit.Uninstall
	if start {
		if _, err := config.LoadServer(flags); err != nil {
			return unit, nil, err
		}
		plan = unit.Install
	}
	changes, err := plan()
	return unit, changes, err
}

// serverVariables gives the unit the store that `serve` would open here, since
// a unit inherits neither the shell's variables nor its folder.
func serverVariables(flags *pflag.FlagSet) map[string]string {
	env := map[string]string{}
	if base := os.Getenv("XDG_DATA_HOME"); base != "" {
		env["XDG_DATA_HOME"] = base
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "LEASEFENCE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		if flag.Changed {
			value = flag.Value.String()
		}
		if value == "" {
			return
		}
		if (flag.Name == "data" || flag.Name == "config" || strings.HasSuffix(flag.Name, "-file")) && value[0] != '~' {
			value, _ = filepath.Abs(value)
		}
		env[name] = value
	})
	return env
}

func applyService(ctx context.Context, unit install.Unit, changes install.Plan, start bool) error {
	tell := func(args []string) error {
		if output, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("the unit is written, but `%s` failed: %w. %s", strings.Join(args, " "), err, strings.TrimSpace(string(output)))
		}
		return nil
	}
	// The unit takes over the address and the store of a service that a command started.
	if start {
		if _, err := stopLocal(ctx); err != nil {
			return err
		}
	}
	// A unit is read when it starts, so one that runs is stopped first.
	if start || len(changes) > 0 {
		_ = tell(unit.Stop)
	}
	if err := changes.Apply(); err != nil || !start {
		return err
	}
	for _, args := range unit.Start {
		_, err := backoff.Retry(ctx, func() (any, error) { return nil, tell(args) },
			backoff.WithBackOff(backoff.NewConstantBackOff(time.Second/4)), backoff.WithMaxTries(1+uint(unit.Lingers*4/time.Second)))
		if err != nil {
			return err
		}
	}
	return nil
}
