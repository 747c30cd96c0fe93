// Package client is the Go client of the Leasefence service. It retries what
// is transient, moves on to the next server when one fails, and never retries
// FENCED. It imports only api from this module.
package client

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Targets for errors.Is. Use errors.As with *api.Error for the details.
var (
	ErrFenced       = api.ErrFenced
	ErrHeld         = api.ErrHeld
	ErrLapsed       = api.ErrLapsed
	ErrInvalid      = api.ErrInvalid
	ErrUnauthorized = api.ErrUnauthorized
	ErrForbidden    = api.ErrForbidden
	ErrOverloaded   = api.ErrOverloaded
	ErrUnavailable  = api.ErrUnavailable
)

// DefaultURL is where the service listens unless it is told otherwise.
const DefaultURL = "http://127.0.0.1:7433"

const (
	defaultRetryFor = 3 * time.Second
	defaultTimeout  = 6 * time.Second
)

// Config sets up a Client. The zero value talks to a local service.
type Config struct {
	// URLs are servers that share one store. The default is DefaultURL.
	URLs      []string
	Namespace string
	APIKey    string
	// HTTPClient carries TLS settings or a proxy. Its Timeout should be zero,
	// or it cuts waits and streams short.
	HTTPClient *http.Client
	// RetryFor is how long transient failures are retried, 3 s by default. If
	// it is negative, each server is tried once.
	RetryFor time.Duration
	// Timeout bounds one attempt, on top of an acquire's wait. The default is 6 s.
	Timeout time.Duration
}

// Client calls the service. It is safe for concurrent use.
type Client struct {
	servers   []*url.URL
	namespace string
	apiKey    string
	http      *http.Client
	retryFor  time.Duration
	timeout   time.Duration
	// current indexes the server that answered last.
	current atomic.Int64
}

// New checks the configuration and returns a client. It makes no request.
func New(cfg Config) (*Client, error) {
	namespace, err := api.ParseNamespace(cfg.Namespace)
	if err != nil {
		return nil, api.Invalidf("namespace", "%v", err)
	}
	// A redirect would carry a lease id to a host that nobody configured.
	httpClient := *cmp.Or(cfg.HTTPClient, http.DefaultClient)
	httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c := &Client{
		namespace: namespace,
		apiKey:    strings.TrimSpace(cfg.APIKey),
		http:      &httpClient,
		retryFor:  cmp.Or(cfg.RetryFor, defaultRetryFor),
		timeout:   cmp.Or(cfg.Timeout, defaultTimeout),
	}
	if len(cfg.URLs) == 0 {
		cfg.URLs = []string{DefaultURL}
	}
	for i, raw := range cfg.URLs {
		server, err := url.Parse(strings.TrimSpace(raw))
		if err != nil || server.Host == "" || (server.Scheme != "http" && server.Scheme != "https") {
			// The URL itself may hold a password, so it is not shown.
			which := "the URL"
			if len(cfg.URLs) > 1 {
				which = fmt.Sprintf("URL number %d", i+1)
			}
			return nil, api.Invalidf("url", "%s is not of the form http://HOST:PORT or https://HOST:PORT", which)
		}
		c.servers = append(c.servers, server)
	}
	return c, nil
}

// Namespace returns the namespace that the client works in.
func (c *Client) Namespace() string { return c.namespace }
