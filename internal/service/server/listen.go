package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
)

// listenAddress resolves the address, and refuses one beyond loopback unless
// there are keys or the operator has said outright to do without.
func listenAddress(cfg Config, log *slog.Logger) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	switch {
	case err != nil:
		return nil, api.Invalidf("listen", "%v", err)
	case address.IP.IsLoopback():
	case cfg.KeysFile == "" && !cfg.AllowUnauthenticated:
		return nil, api.Invalidf("listen", "%s reaches beyond this machine and there are no API keys; make some with `leasefence keygen` and set keys_file, or set allow_unauthenticated", cfg.Listen)
	case cfg.KeysFile == "":
		log.Warn("listening beyond loopback without API keys: everyone who can connect is an admin")
	case cfg.TLSCertFile == "":
		log.Warn("listening beyond loopback without TLS: keys and lease ids travel in the clear unless a proxy encrypts them")
	}
	return address, nil
}

func listen(ctx context.Context, address *net.TCPAddr) (net.Listener, error) {
	// Probes find a waiter whose machine has vanished within the 5 s for which
	// it may keep its place.
	probes := net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 3}
	return (&net.ListenConfig{KeepAliveConfig: probes}).Listen(ctx, "tcp", address.String())
}

// tlsConfig is nil without a certificate. The files are reread now and then, so
// that a renewed certificate needs no restart.
func tlsConfig(cfg Config, log *slog.Logger) (*tls.Config, error) {
	const rereadEvery = time.Minute
	if cfg.TLSCertFile == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(cfg.TLSCertFile, cfg.TLSKeyFile)
	if err != nil {
		return nil, api.Invalidf("tls.cert_file", "it and tls.key_file are not a usable pair: %v", err)
	}
	var mu sync.Mutex
	current, readAt := &pair, time.Now()
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			mu.Lock()
			defer mu.Unlock()
			if time.Since(readAt) > rereadEvery {
				readAt = time.Now()
				if renewed, err := tls.LoadX509KeyPair(cfg.TLSCertFile, cfg.TLSKeyFile); err != nil {
					log.Error("the certificate cannot be reread, so the one from before stays in use", "error", err)
				} else {
					current = &renewed
				}
			}
			return current, nil
		},
	}, nil
}
