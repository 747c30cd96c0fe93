package cli

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/service/server"
)

func init() { register("", serveCommand) }

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the service",
		GroupID: groupOperate,
		Long: "Run the service, on the embedded store or on Redis.\n\n" +
			"Each flag is also a LEASEFENCE_* variable and a key of the --config file:\n" +
			"--ttl-default is LEASEFENCE_TTL_DEFAULT and ttl.default.",
		RunE: runServe,
	}
	config.AddServerFlags(cmd.Flags())
	completeWith(cmd, "log-level", "debug", "info", "warn", "error")
	completeWith(cmd, "log-format", "text", "json")
	cmd.Flags().SortFlags = false
	return cmd
}

func runServe(cmd *cobra.Command, _ []string) error {
	cfg, err := config.LoadServer(cmd.Flags())
	if err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: cfg.Level()}
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	if cfg.LogFormat == "json" || wantsJSON(cmd) {
		log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}

	// The live heap is small, so under load the collector would run dozens of times
	// a second. It counts these bytes, which are never touched and so take no memory.
	ballast := make([]byte, 24<<20)
	defer runtime.KeepAlive(ballast)

	ctx, stopCatching := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stopCatching()
	s, err := server.Start(ctx, cfg, log, nil)
	if err != nil {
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
