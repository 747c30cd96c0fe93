// Package testredis starts real Redis servers for tests.
package testredis

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasefence/leasefence/internal/testkit"
)

// Durable are the settings under which no acknowledged grant is lost.
var Durable = []string{"--appendonly", "yes", "--appendfsync", "always"}

// Server is one redis-server on loopback.
type Server struct {
	Addr string
	Port int
	// Dir is where it keeps its files.
	Dir string
	// Client is for a test's own commands.
	Client  *goredis.Client
	Process *testkit.Process

	tb   testing.TB
	args []string
	// login is the start of a URL, if the server is locked.
	login string
}

// Program returns the server to test against: redis-server, or the program that
// LEASEFENCE_TEST_REDIS names, such as valkey-server.
func Program(tb testing.TB) string {
	tb.Helper()
	name := cmp.Or(os.Getenv("LEASEFENCE_TEST_REDIS"), "redis-server")
	return testkit.Program(tb, "Redis", name, name)
}

// Start runs a server without persistence, unless args say otherwise.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	s := &Server{tb: tb, args: args, Port: testkit.FreePort(tb), Dir: tb.TempDir()}
	s.Addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(s.Port))
	options := &goredis.Options{Addr: s.Addr, DialerRetries: 1, ReadTimeout: testkit.Patience}
	if slices.Contains(args, adminPassword) {
		options.Password, s.login = adminPassword, user+":"+password+"@"
	}
	s.Client = goredis.NewClient(options)
	tb.Cleanup(func() { _ = s.Client.Close() })
	s.Launch()
	return s
}

// Launch starts the server again after Process.Kill, on the same port and files.
func (s *Server) Launch() {
	s.tb.Helper()
	args := append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--dir", s.Dir, "--save", ""}, s.args...)
	s.Process = testkit.Start(s.tb, exec.CommandContext(context.Background(), Program(s.tb), args...))
	testkit.Eventually(s.tb, "Redis to start", func() bool {
		select {
		case <-s.Process.Exited():
			s.tb.Fatal("Redis exited")
		default:
		}
		return strings.Contains(s.Process.Output(), "Ready to accept connections")
	})
}

// URL is the server's, for --redis.
func (s *Server) URL() string { return "redis://" + s.login + s.Addr }

// Do runs a command that must succeed.
func (s *Server) Do(args ...any) any {
	s.tb.Helper()
	reply, err := s.Client.Do(context.Background(), args...).Result()
	if err != nil {
		s.tb.Fatalf("redis %v: %v", args, err)
	}
	return reply
}
