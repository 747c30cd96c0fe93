package redis

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const dialTimeout = time.Second

// go-redis logs every failed dial to stderr. The store reports an outage once.
var silenceClient = sync.OnceFunc(func() { goredis.SetLogger(noLog{}) })

type noLog struct{}

func (noLog) Printf(context.Context, string, ...any) {}

// newClient reads a URL of one of these forms, with rediss for TLS:
//
//	redis://[user:password@]host:port[/db]
//	unix:///path
//	redis+sentinel://[user:password@]host:port[/db]?master_name=NAME[&addr=host:port]...
//	redis+cluster://[user:password@]host:port[?addr=host:port]...
//
// Whatever the URL says, the client never repeats a command by itself, since it
// would do so whether or not the command had run.
func newClient(cfg Config) (goredis.UniversalClient, error) {
	silenceClient()
	u, err := url.Parse(cfg.URL)
	if err != nil || u.Scheme == "" || u.Opaque != "" {
		// The parser's own error would quote the password.
		return nil, errors.New("the Redis URL is not of the form redis://[user:password@]host:port; percent-encode special characters in a password")
	}
	var topology string
	u.Scheme, topology, _ = strings.Cut(u.Scheme, "+")
	secure, err := tlsConfig(cfg, u)
	if err != nil {
		return nil, err
	}
	switch topology {
	case "":
		o, err := goredis.ParseURL(u.String())
		if err != nil {
			return nil, err
		}
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.DialTimeout, o.TLSConfig = -1, 1, true, dialTimeout, secure
		return goredis.NewClient(o), nil
	case "sentinel":
		o, err := goredis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, err
		}
		if o.MasterName == "" || o.ReplicaOnly || o.RouteByLatency || o.RouteRandomly {
			return nil, errors.New("a redis+sentinel URL needs ?master_name=NAME, and cannot route to replicas")
		}
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.DialTimeout, o.TLSConfig = -1, 1, true, dialTimeout, secure
		return goredis.NewFailoverClient(o), nil
	case "cluster":
		o, err := goredis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.DialTimeout, o.TLSConfig = -1, 1, true, dialTimeout, secure
		return goredis.NewClusterClient(o), nil
	}
	return nil, fmt.Errorf("the Redis URL's scheme ends in %q; use redis, redis+sentinel or redis+cluster, or the same with rediss", "+"+topology)
}

// tlsConfig names no server, so that each node is verified as the host dialled.
func tlsConfig(cfg Config, u *url.URL) (*tls.Config, error) {
	if u.Scheme != "rediss" {
		if cfg.CAFile != "" || cfg.CertFile != "" || cfg.KeyFile != "" {
			return nil, errors.New("certificates for Redis are set, but its URL does not start with rediss")
		}
		return nil, nil
	}
	if u.Query().Has("skip_verify") {
		return nil, errors.New("skip_verify is not supported in the Redis URL; name the certificate to trust with redis_ca_file")
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if cfg.CAFile != "" {
		pem, err := os.ReadFile(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("redis_ca_file: %w", err)
		}
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("redis_ca_file: %s holds no PEM certificate", cfg.CAFile)
		}
	}
	if cfg.CertFile != "" || cfg.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(cfg.CertFile, cfg.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("redis_cert_file and redis_key_file: %w", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}
