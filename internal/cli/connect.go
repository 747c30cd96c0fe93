package cli

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/cli/config"
)

// clientConfig turns the user's settings into those of the Go client.
func clientConfig(settings config.Client) (client.Config, error) {
	cfg := client.Config{URLs: settings.URLs, Namespace: settings.Namespace, APIKey: settings.APIKey}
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
	cfg.HTTPClient = &http.Client{Transport: &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
	}}
	return cfg, nil
}
