package testserver_test

import (
	"net"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

func TestAStoppedServiceKeepsItsPortReserved(t *testing.T) {
	s := testserver.Start(t)
	s.Stop()
	if rival, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", strings.TrimPrefix(s.URL, "http://")); err == nil {
		_ = rival.Close()
		t.Errorf("another test could reserve %s", s.URL)
	}
}
