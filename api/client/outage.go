package client

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"

	"github.com/leasefence/leasefence/api"
)

// outage is an UNAVAILABLE that the client diagnosed itself, with its cause.
type outage struct {
	problem *api.Error
	cause   error
}

func unreachable(server *url.URL, cause error) error {
	if wrapped, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapped.Err
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](cause); ok {
		cause = fmt.Errorf("%w; name the authority's certificate with LEASEFENCE_CA_FILE", cause)
	}
	if errors.Is(cause, fs.ErrPermission) {
		cause = fmt.Errorf("%w; a sandbox or firewall forbids it, so waiting will not help: run this outside the sandbox", cause)
	}
	if host := server.Hostname(); neverSent(cause) && !errors.Is(cause, fs.ErrPermission) && (host == "localhost" || net.ParseIP(host).IsLoopback()) {
		cause = fmt.Errorf("%w; start it with `leasefence serve`, or set LEASEFENCE_URL", cause)
	}
	return &outage{
		problem: api.Errorf(api.CodeUnavailable, "cannot reach the Leasefence service at %s: %v. This says nothing about who holds what", server.Redacted(), cause),
		cause:   cause,
	}
}

func (o *outage) Error() string   { return o.problem.Error() }
func (o *outage) Unwrap() []error { return []error{o.problem, o.cause} }

// neverSent reports whether a failed attempt certainly changed nothing.
func neverSent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return (ok && op.Op == "dial") || errors.Is(err, ErrOverloaded)
}
