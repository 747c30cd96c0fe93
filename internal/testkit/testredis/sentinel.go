package testredis

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasefence/leasefence/internal/testkit"
)

const (
	groupName = "leases"
	// A primary is given up on quickly only during a failover that a test asked
	// for, so that a busy machine causes none by itself. Both are milliseconds.
	patientTimeout, hastyTimeout = "120000", "1000"
)

// Sentinel is a primary and a replica, and one Sentinel that watches them.
type Sentinel struct {
	Primary, Replica *Server

	tb     testing.TB
	addr   string
	client *goredis.SentinelClient
}

// StartSentinel runs the group. Args are those of both data nodes.
func StartSentinel(tb testing.TB, args ...string) *Sentinel {
	tb.Helper()
	s := &Sentinel{tb: tb}
	s.Primary, s.Replica = StartPair(tb, slices.Concat(locked(Rules), args)...)
	port, dir := testkit.FreePort(tb), tb.TempDir()
	s.addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	settings := fmt.Sprintf(`bind 127.0.0.1
port %d
dir %q
sentinel monitor %[3]s 127.0.0.1 %[4]d 1
sentinel down-after-milliseconds %[3]s %[5]s
sentinel failover-timeout %[3]s 4000
sentinel auth-pass %[3]s %[6]s
requirepass %[6]s
user %[7]s on >%[8]s %[9]s
`, port, dir, groupName, s.Primary.Port, patientTimeout, adminPassword, sentinelUser, sentinelPassword, SentinelRules)
	path := filepath.Join(dir, "sentinel.conf")
	if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
		tb.Fatal(err)
	}
	testkit.Start(tb, exec.CommandContext(context.Background(), Program(tb), path, "--sentinel"))
	s.client = goredis.NewSentinelClient(&goredis.Options{Addr: s.addr, Password: adminPassword, DialerRetries: 1, ReadTimeout: testkit.Patience})
	tb.Cleanup(func() { _ = s.client.Close() })
	s.awaitReplica()
	return s
}

// URL is the group's, for --redis.
func (s *Sentinel) URL() string {
	return fmt.Sprintf("redis+sentinel://%s:%s@%s?master_name=%s&username=%s&password=%s", sentinelUser, sentinelPassword, s.addr, groupName, user, password)
}

// Denied lists the commands and channels that the Sentinel or a data node has
// refused a user since it started.
func (s *Sentinel) Denied() []string {
	s.tb.Helper()
	return slices.Concat(denied(s.tb, s.client.Process), s.Primary.Denied(), s.Replica.Denied())
}

// FailOver waits for the Sentinel to replace a primary that was killed, frozen
// or isolated. The old primary is then Replica, and stays out until Rejoin.
func (s *Sentinel) FailOver() {
	s.tb.Helper()
	s.giveUpAfter(hastyTimeout)
	testkit.Eventually(s.tb, "the Sentinel to promote the replica", func() bool {
		primary := s.client.Master(context.Background(), groupName).Val()
		return primary["port"] == strconv.Itoa(s.Replica.Port)
	})
	s.giveUpAfter(patientTimeout)
	s.Primary, s.Replica = s.Replica, s.Primary
}

// WithStandIn gives the primary another replica while meanwhile runs. The
// Sentinel is told never to promote it.
func (s *Sentinel) WithStandIn(meanwhile func()) {
	s.tb.Helper()
	standIn := Start(s.tb, slices.Concat(promptSync, locked(Rules), []string{"--replica-priority", "0"})...)
	defer standIn.Process.Kill()
	standIn.Follow(s.Primary)
	meanwhile()
}

// Rejoin makes the old primary, once it runs again, a replica of the new one.
func (s *Sentinel) Rejoin() {
	s.tb.Helper()
	s.Replica.Heal()
	s.Replica.Follow(s.Primary)
	s.awaitReplica()
}

func (s *Sentinel) awaitReplica() {
	s.tb.Helper()
	testkit.Eventually(s.tb, "the Sentinel to see the replica", func() bool {
		return slices.ContainsFunc(s.client.Replicas(context.Background(), groupName).Val(), func(replica map[string]string) bool {
			return replica["port"] == strconv.Itoa(s.Replica.Port) && replica["flags"] == "slave"
		})
	})
}

func (s *Sentinel) giveUpAfter(milliseconds string) {
	s.tb.Helper()
	if err := s.client.Set(context.Background(), groupName, "down-after-milliseconds", milliseconds).Err(); err != nil {
		s.tb.Fatal(err)
	}
}
