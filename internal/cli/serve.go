package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/cli/local"
	"github.com/leasefence/leasefence/internal/service/server"
)

const serveDetails = `

The local service, which a command starts if no url is set, keeps up to 10 MB of log in local/ in
the data folder. A newer leasefence replaces it, and --stop stops it until the next command that
needs it. Both keep its leases.`

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service",
		Long: "Run the service, on the embedded store or on Redis.\n\n" +
			"Each flag is also a LEASEFENCE_* variable and a key of the --config file:\n" +
			"--ttl-default is LEASEFENCE_TTL_DEFAULT and ttl.default." + serveDetails,
		RunE: runServe,
	}
	config.AddServerFlags(cmd.Flags())
	completeWith(cmd, "log-level", "debug", "info", "warn", "error")
	completeWith(cmd, "log-format", "text", "json")
	cmd.Flags().Bool("stop", false, "stop the local service that a command started; its leases are kept")
	cmd.Flags().Bool(local.Flag, false, "be that service")
	_ = cmd.Flags().MarkHidden(local.Flag)
	cmd.Flags().SortFlags = false
	return cmd
}

func runServe(cmd *cobra.Command, _ []string) error {
	if stop, _ := cmd.Flags().GetBool("stop"); stop {
		ran, err := stopLocal(cmd.Context())
		if err != nil {
			return err
		}
		text := "No service that a command started is running.\n"
		if ran {
			text = "Stopped the local service. Its leases are kept, and the next command that needs it starts it again.\n"
		}
		return printText(cmd, map[string]bool{"stopped": ran}, text)
	}
	cfg, err := config.LoadServer(cmd.Flags())
	if err != nil {
		return err
	}
	ctx, stopCatching := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stopCatching()
	out := cmd.ErrOrStderr()
	isLocal, _ := cmd.Flags().GetBool(local.Flag)
	if isLocal {
		var leave func()
		if out, leave, err = local.Service(cfg.Data).Become(ctx); err != nil {
			return err
		}
		defer leave()
	}
	options := &slog.HandlerOptions{Level: cfg.Level()}
	log := slog.New(slog.NewTextHandler(out, options))
	if cfg.LogFormat == "json" || wantsJSON(cmd) {
		log = slog.New(slog.NewJSONHandler(out, options))
	}

	// The live heap is small, so under load the collector would run dozens of times
	// a second. It counts these bytes, which are never touched and so take no memory.
	ballast := make([]byte, 24<<20)
	defer runtime.KeepAlive(ballast)

	s, err := server.Start(ctx, cfg, log, nil)
	if err != nil {
		if data, noData := config.DefaultData(); !isLocal && noData == nil && local.Service(data).Running() {
			err = fmt.Errorf("%w. A command has started a local service, which `leasefence serve --stop` stops", err)
		}
		return err
	}
	select {
	case <-ctx.Done():
	case err = <-s.Failed():
	}
	// A second signal ends the process at once.
	stopCatching()
	log.Info("stopping")
	return errors.Join(err, s.Stop())
}

func stopLocal(ctx context.Context) (ran bool, _ error) {
	data, err := config.DefaultData()
	if err == nil {
		ran, err = local.Service(data).Stop(ctx)
	}
	if err != nil {
		return ran, fmt.Errorf("stopping the local service: %w", err)
	}
	return ran, nil
}
