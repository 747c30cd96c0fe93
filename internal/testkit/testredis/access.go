package testredis

import (
	"context"
	"slices"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
)

// The ACL rules that docs/redis.md gives. Every Sentinel group and Cluster lets
// the service in under these alone.
const (
	Rules         = "~leasefence:* &leasefence:* -@all +@connection +@read +@write +@scripting +@pubsub -@dangerous +info +time +wait"
	ClusterRules  = "+cluster|shards +cluster|slots"
	SentinelRules = "&* -@all +@connection +subscribe +sentinel|get-master-addr-by-name +sentinel|sentinels"
)

const (
	user, password                 = "leasefence", "for-redis"
	sentinelUser, sentinelPassword = "watcher", "for-sentinel"
	// adminPassword is the default user's, for replicas, Sentinels and the test itself.
	adminPassword = "for-admin"
)

// Passwords are those in the URL of a Sentinel group or a Cluster.
var Passwords = []string{password, sentinelPassword}

// locked are the arguments of a server that needs a password, and has the
// service's user under these rules.
func locked(rules string) []string {
	return slices.Concat(
		[]string{"--requirepass", adminPassword, "--masterauth", adminPassword, "--user", user, "on", ">" + password},
		strings.Fields(rules),
	)
}

// Denied lists the commands, keys and channels that the server has refused a user.
func (s *Server) Denied() []string {
	s.tb.Helper()
	return denied(s.tb, s.Client.Process)
}

func denied(tb testing.TB, send func(context.Context, goredis.Cmder) error) (objects []string) {
	tb.Helper()
	log := goredis.NewACLLogCmd(context.Background(), "acl", "log", 128)
	if err := send(context.Background(), log); err != nil {
		tb.Fatal(err)
	}
	for _, entry := range log.Val() {
		if entry.Reason != "auth" {
			objects = append(objects, entry.Object)
		}
	}
	return objects
}
