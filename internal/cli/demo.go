package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/cli/demo"
	"github.com/leasefence/leasefence/internal/service/server"
)

type demoOptions struct {
	postgres, listen string
	serve            bool
}

const demoDetails = `

The verdict compares the branch and the table with how B left them, using plain git and SQL. The
command exits 0 only if the first run lost B's work in both, and the second refused every stale
attempt and kept it. The first run is in the namespace lease-alone, and the second in default. The
tokens are small only so that they are easy to read.

With --postgres, it creates and drops databases named leasefence_demo_*. That needs a role with
CREATEDB, and the server's own URL rather than a pooler's.`

func demoCommand() *cobra.Command {
	var opts demoOptions
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Replay the incident, with a lease alone and then fenced",
		Long: "Two scripted agents share a git branch and a database. One stalls through its lease,\n" +
			"wakes, and writes over the other: first with a lease alone, then through the guards.\n\n" +
			"The demo starts its own service, needs only git, reads none of your settings, and\n" +
			"removes all that it made." + demoDetails,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("postgres") && strings.TrimSpace(opts.postgres) == "" {
				return api.Invalidf("postgres", "the URL is empty")
			}
			// A closed terminal or pipe must not end the process before it has cleaned up.
			ctx, stopCatching := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stopCatching()
			brokenPipe := make(chan os.Signal, 1)
			signal.Notify(brokenPipe, syscall.SIGPIPE)
			defer signal.Stop(brokenPipe)
			return runDemo(ctx, cmd, opts)
		},
	}
	cmd.Flags().StringVar(&opts.postgres, "postgres", "", "use the PostgreSQL server at this `URL` instead of SQLite, in databases that the demo creates and drops")
	cmd.Flags().BoolVar(&opts.serve, "serve", false, "leave the service up afterwards, to browse its web page, until interrupted")
	cmd.Flags().StringVar(&opts.listen, "listen", "127.0.0.1:0", "the loopback `address` of the demo's service; port 0 is any free one")
	return cmd
}

func runDemo(ctx context.Context, cmd *cobra.Command, opts demoOptions) (err error) {
	base, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(base, "leasefence-demo-")
	if err != nil {
		return fmt.Errorf("the demo needs a temporary folder: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	var clock demo.Clock
	cfg := server.DefaultConfig()
	cfg.Listen, cfg.Data, cfg.ClockFloor, cfg.StopTimeout = opts.listen, filepath.Join(dir, "store"), false, time.Second
	service, err := server.Start(ctx, cfg, slog.New(slog.DiscardHandler), clock.Now)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, service.Stop()) }()

	result := struct {
		demo.Report
		// URL is set if the service stays up.
		URL string `json:"url,omitzero"`
	}{}
	if result.Report, err = demo.Play(ctx, demo.Config{URL: service.URL, Clock: &clock, Dir: dir, Postgres: opts.postgres}); err != nil {
		return err
	}
	failure := result.Check()
	if opts.serve && failure == nil {
		result.URL = service.URL
	}
	err = printResult(cmd, result, func(w io.Writer) {
		fmt.Fprint(w, result.Text())
		if result.URL != "" {
			fmt.Fprintf(w, "\nBrowse the fenced run at %s/ (Ctrl-C stops the service), or run:\n  leasefence timeline --url %[1]s --namespace %s\n",
				result.URL, demo.FencedNamespace)
		} else if failure == nil {
			fmt.Fprintln(w, "\nTo see this on the web page: leasefence demo --serve")
		}
	})
	if err != nil || result.URL == "" {
		return errors.Join(err, failure)
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-service.Failed():
		return err
	}
}
