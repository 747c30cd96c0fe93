// Package proxy stands between a command and its database, on loopback. It logs
// each client in to the real server, marks the session so that a later holder can find
// it, asks a Gate, and only then lets the client speak.
package proxy

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Host is where a proxy listens.
	Host = "127.0.0.1"

	loginPatience = time.Minute
	// closePatience is how long Close lets the server finish with its sessions.
	closePatience = time.Second
	// maxLoginBytes bounds a message from a client that has not logged in.
	maxLoginBytes = 1 << 17
)

// Gate decides which sessions may run statements.
type Gate interface {
	// Arrive comes before the server is dialled.
	Arrive() error
	// Enter comes once the session is marked, and again if the server hangs up on it, as after a seal.
	Enter(ctx context.Context) error
	// Vet comes before each request, with the database that the session named and its SQL in lower case.
	Vet(database, sql string) error
}

// Server is a database server that speaks one protocol.
type Server interface {
	// login returns no session for a client that was refused or wanted none.
	login(ctx context.Context, p *Proxy, client net.Conn) *relay
}

// Proxy is a listener and its sessions.
type Proxy struct {
	Port string
	// Password is made for this proxy, and opens nothing else.
	Password string

	gate     Gate
	listener net.Listener
	// closing ends the clients' side, and abort the server's.
	closing, aborting context.Context
	close, abort      context.CancelFunc
	serving           sync.WaitGroup
	tlsConfig         func() (*tls.Config, error)
	distrusted        atomic.Bool
}

// Start listens until Close.
func Start(ctx context.Context, server Server, gate Gate) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", Host+":0")
	if err != nil {
		return nil, fmt.Errorf("starting the session proxy: %w", err)
	}
	p := &Proxy{
		Port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), Password: rand.Text(),
		gate: gate, listener: listener, tlsConfig: sync.OnceValues(selfSigned),
	}
	// A command that was interrupted still needs its database while it cleans up.
	p.aborting, p.abort = context.WithCancel(context.WithoutCancel(ctx))
	p.closing, p.close = context.WithCancel(p.aborting)
	p.serving.Go(func() {
		for p.closing.Err() == nil {
			if client, err := listener.Accept(); err == nil {
				p.serving.Go(func() { p.serve(server, quick(client)) })
			} else if p.closing.Err() == nil {
				// Out of file descriptors, perhaps.
				time.Sleep(time.Millisecond)
			}
		}
	})
	return p, nil
}

// Close hangs up on every client, and returns once the server has let each go.
func (p *Proxy) Close() {
	p.close()
	_ = p.listener.Close()
	defer p.abort()
	defer time.AfterFunc(closePatience, p.abort).Stop()
	p.serving.Wait()
}

func (p *Proxy) serve(server Server, client net.Conn) {
	defer closeWith(p.closing, client)()
	ctx, cancel := context.WithTimeout(p.closing, loginPatience)
	_ = client.SetDeadline(time.Now().Add(loginPatience))
	r := server.login(ctx, p, client)
	if cancel(); r == nil {
		return
	}
	defer closeWith(p.aborting, r.server)()
	_ = client.SetDeadline(time.Time{})
	if r.proxy = p; r.run() {
		_ = p.gate.Enter(p.aborting)
	}
}

// closeWith closes conn when ctx ends, or when the result is called.
func closeWith(ctx context.Context, conn net.Conn) func() {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return func() {
		stop()
		_ = conn.Close()
	}
}

// secure answers a client that asks for TLS.
func (p *Proxy) secure(ctx context.Context, client net.Conn) (net.Conn, error) {
	config, err := p.tlsConfig()
	if err != nil {
		return nil, err
	}
	secured := tls.Server(client, config)
	if err = secured.HandshakeContext(ctx); err != nil {
		p.distrusted.Store(true)
	}
	return secured, err
}

// Distrusted reports whether a client that asked for TLS gave up, as it does over the certificate.
func (p *Proxy) Distrusted() bool { return p.distrusted.Load() }

// Certificate returns the proxy's, as PEM. It vouches for nothing but this process on loopback.
func (p *Proxy) Certificate() ([]byte, error) {
	config, err := p.tlsConfig()
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: config.Certificates[0].Certificate[0]}), nil
}

// selfSigned is for clients that insist on TLS.
func selfSigned() (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "leasefence session proxy"}, IPAddresses: []net.IP{net.ParseIP(Host)}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}, MinVersion: tls.VersionTLS12}, err
}

// passwords are those that log a client in. A tool that takes only its host and
// port from us brings the real one.
func (p *Proxy) passwords(actual string) []string {
	if actual == "" {
		return []string{p.Password}
	}
	return []string{p.Password, actual}
}

func wrongLogin(user string) string {
	return fmt.Sprintf("this is the session proxy of `leasefence run`: log in as %q, with the password in the URL that run gave the command", user)
}
