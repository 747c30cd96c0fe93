package server

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
)

// BenchmarkCycle counts what an acquire and a release allocate from socket to socket, on
// the embedded store. Its clients allocate next to nothing themselves.
func BenchmarkCycle(b *testing.B) {
	for _, clients := range []int{1, 64} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			cfg := DefaultConfig()
			cfg.Listen, cfg.Data = "127.0.0.1:0", b.TempDir()
			s, err := Start(b.Context(), cfg, slog.New(slog.DiscardHandler), nil)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			b.ResetTimer()
			var all sync.WaitGroup
			for client := range clients {
				all.Go(func() {
					if err := cycle(strings.TrimPrefix(s.URL, "http://"), client, (b.N+client)/clients); err != nil {
						b.Error(err)
					}
				})
			}
			all.Wait()
			b.StopTimer()
			if err := s.Stop(); err != nil {
				b.Fatal(err)
			}
		})
	}
}

func cycle(address string, client, times int) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	const head = "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 100\r\n\r\n%-100s"
	acquire := fmt.Appendf(nil, head, "/v1/acquire", fmt.Sprintf(`{"resource":"bench/%d","holder":"agent-%[1]d"}`, client))
	release := fmt.Appendf(nil, head, "/v1/release", "{")
	reply := make([]byte, 4096)
	// call returns the rest of the reply, from where it has want.
	call := func(request []byte, want string) ([]byte, error) {
		_, err := conn.Write(request)
		got := 0
		for n := 0; err == nil && !bytes.HasSuffix(reply[:got], []byte("}\n")); got += n {
			n, err = conn.Read(reply[got:])
		}
		if at := bytes.Index(reply[:got], []byte(want)); at >= 0 {
			return reply[at:got], err
		}
		return nil, fmt.Errorf("no %s in %q: %w", want, reply[:got], err)
	}
	for range times {
		id, err := call(acquire, `"lease_id"`)
		if err != nil {
			return err
		}
		copy(release[len(release)-99:], append(id[:bytes.IndexByte(id, ',')], '}'))
		if _, err := call(release, `"released"`); err != nil {
			return err
		}
	}
	return nil
}
