package cli

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/cli/local"
)

// agentOptions reads the settings of a command that has the client flags.
func agentOptions(cmd *cobra.Command) (agent.Options, error) {
	settings, err := config.LoadClient(cmd.Flags())
	if err != nil {
		return agent.Options{}, err
	}
	// Only mcp has this flag.
	dir, _ := cmd.Flags().GetString("dir")
	cfg, err := clientConfig(settings, dir)
	return agent.Options{Client: cfg, Holder: settings.Holder, StateDir: settings.StateDir, Dir: dir}, err
}

// subject returns the resource that a command about anyone's leases names first, or
// the zero Resource if it has no argument.
func subject(a *agent.Agent, args []string) (api.Resource, error) {
	if len(args) == 0 {
		return api.Resource{}, nil
	}
	return a.Project.Subject(args[0])
}

// clientCommand gives cmd the client flags, and runs it with the settings.
func clientCommand(cmd *cobra.Command, run func(cmd *cobra.Command, opts agent.Options, args []string) error) *cobra.Command {
	config.AddClientFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := agentOptions(cmd)
		if err != nil {
			return err
		}
		return run(cmd, opts, args)
	}
	return cmd
}

// holderCommand runs cmd for the holder that those name.
func holderCommand(cmd *cobra.Command, run func(cmd *cobra.Command, a *agent.Agent, args []string) error) *cobra.Command {
	return clientCommand(cmd, func(cmd *cobra.Command, opts agent.Options, args []string) error {
		a, err := agent.Open(opts)
		if err != nil {
			return err
		}
		return run(cmd, a, args)
	})
}

// clientConfig turns the user's settings into those of the Go client.
func clientConfig(settings config.Client, dir string) (client.Config, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second}
	cfg := client.Config{
		URLs: settings.URLs, Namespace: settings.Namespace, APIKey: settings.APIKey,
		HTTPClient: &http.Client{Transport: local.Clone{RoundTripper: transport, URLs: settings.URLs, Dir: dir}},
	}
	data, noData := config.DefaultData()
	if used, err := (agent.Options{StateDir: settings.StateDir}).DefaultAddress(); err == nil && noData == nil {
		// A key is for a service that someone has set up.
		start := len(settings.URLs) == 0 && settings.APIKey == ""
		transport.DialContext = local.Dialer{Service: local.Service(data), Used: used, Start: start}.DialContext
	}
	if settings.CAFile == "" {
		return cfg, nil
	}
	pem, err := os.ReadFile(settings.CAFile)
	if err != nil {
		return cfg, api.Invalidf("ca_file", "%v", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return cfg, api.Invalidf("ca_file", "%s holds no PEM certificate", settings.CAFile)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return cfg, nil
}
