package testkit

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// These lie below the ports that a system hands out by itself.
const firstPort, ports = 20000, 10000

// FreePort returns a loopback TCP port that no other test takes until this one
// ends, even while nothing listens on it. A program can so be killed and started
// again there, and its clients meanwhile reach nobody else's.
//
// The reservation is a UDP socket of the same number, which holds across processes.
func FreePort(tb testing.TB) int {
	tb.Helper()
	var err error
	for range 100 {
		port := firstPort + rand.IntN(ports)
		if err = reserve(tb, net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
			return port
		}
	}
	tb.Fatalf("found no free port: %v", err)
	return 0
}

func reserve(tb testing.TB, addr string) error {
	var config net.ListenConfig
	reservation, err := config.ListenPacket(context.Background(), "udp", addr)
	if err != nil {
		return err
	}
	tb.Cleanup(func() { _ = reservation.Close() })
	listener, err := config.Listen(context.Background(), "tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}
