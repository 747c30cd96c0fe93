package testredis

import (
	"context"
	"slices"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit"
)

// promptSync lets a replica start copying at once.
var promptSync = []string{"--repl-diskless-sync-delay", "0", "--repl-diskless-load", "swapdb"}

// StartPair runs a primary and a replica that has caught up with it.
func StartPair(tb testing.TB, args ...string) (primary, replica *Server) {
	tb.Helper()
	args = slices.Concat(promptSync, args)
	primary, replica = Start(tb, args...), Start(tb, args...)
	replica.Follow(primary)
	return primary, replica
}

// Follow makes the server a replica, and waits until it has caught up.
func (s *Server) Follow(primary *Server) {
	s.tb.Helper()
	s.Do("replicaof", "127.0.0.1", primary.Port)
	s.awaitLink()
}

func (s *Server) awaitLink() {
	s.tb.Helper()
	testkit.Eventually(s.tb, "a replica to catch up", func() bool { return s.replication("master_link_status") == "up" })
}

func (s *Server) replication(field string) string {
	return s.Client.InfoMap(context.Background(), "replication").Item("Replication", field)
}

// CutReplicas keeps changes from a primary's replicas, until Heal or a restart.
func (s *Server) CutReplicas() {
	s.tb.Helper()
	s.Do("acl", "setuser", "default", "-psync", "-sync")
	s.Do("client", "kill", "type", "replica")
}

// Isolate also hides a primary from its Sentinel, which can neither get an
// answer from it nor demote it. Its other clients notice nothing.
func (s *Server) Isolate() {
	s.tb.Helper()
	s.Do("acl", "setuser", "default", "-ping", "-replicaof", "-slaveof")
	s.CutReplicas()
}

// Heal undoes CutReplicas and Isolate.
func (s *Server) Heal() {
	s.tb.Helper()
	s.Do("acl", "setuser", "default", "+@all")
}
