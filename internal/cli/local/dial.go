package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent/state"
)

// Dialer connects to any service, and sees to the one at the default address.
type Dialer struct {
	Service Service
	// Used is what the state folder knows of that address.
	Used state.DefaultAddress
	// Start is true unless the user has named a service or a key.
	Start bool
}

func isDefault(address string) bool {
	return "http://"+strings.Replace(address, "localhost:", "127.0.0.1:", 1) == client.DefaultURL
}

// DialContext is for an http.Transport, so that only a command with a request starts anything.
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	dial := func() (net.Conn, error) {
		return (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
	}
	if !isDefault(address) {
		return dial()
	}
	start := func() error {
		return d.Service.start(ctx, func() bool {
			conn, err := dial()
			return err == nil && conn.Close() == nil
		})
	}
	ran := d.Service.Running()
	var failure error
	if ran && d.Start && d.Service.outdated() {
		failure = start()
	}
	conn, err := dial()
	switch {
	case err == nil && !ran && !d.Service.Running():
		d.Used.NoteOther()
	case err == nil || !d.Start || errors.Is(err, fs.ErrPermission) || ctx.Err() != nil:
	case d.Used.Other():
		err = fmt.Errorf("%w. No local service is started, since this machine has used another there, whose leases it would not know "+
			"(if that one is gone for good, delete %s)", err, d.Used.Path())
	default:
		if failure == nil {
			failure = start()
		}
		if failure == nil {
			return dial()
		}
		err = fmt.Errorf("%w, and the local service, whose folder XDG_DATA_HOME moves, did not start: %w", err, failure)
	}
	return conn, err
}
