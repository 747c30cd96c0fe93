package testredis

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit"
)

const (
	shards = 3
	slots  = 16384
)

// Cluster is three primaries with a replica each.
type Cluster struct {
	Nodes []*Server

	tb testing.TB
}

// StartCluster runs the cluster. Args are those of every node.
func StartCluster(tb testing.TB, args ...string) *Cluster {
	tb.Helper()
	c := &Cluster{tb: tb}
	for i := range 2 * shards {
		bus := strconv.Itoa(testkit.FreePort(tb))
		node := Start(tb, slices.Concat(promptSync, locked(Rules+" "+ClusterRules), args, []string{
			"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "2000",
			"--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no",
		})...)
		node.Do("cluster", "set-config-epoch", i+1)
		if i < shards {
			node.Do("cluster", "addslotsrange", i*slots/shards, (i+1)*slots/shards-1)
		}
		for _, earlier := range c.Nodes {
			earlier.Do("cluster", "meet", "127.0.0.1", node.Port, bus)
		}
		c.Nodes = append(c.Nodes, node)
	}
	for i, replica := range c.Nodes[shards:] {
		id := c.Nodes[i].Do("cluster", "myid").(string)
		testkit.Eventually(tb, "a node to hear of its primary", func() bool {
			return replica.Client.ClusterReplicate(context.Background(), id).Err() == nil
		})
	}
	c.AwaitReady()
	return c
}

// URL is the cluster's, for --redis.
func (c *Cluster) URL() string {
	return "redis+cluster://" + c.Nodes[0].login + c.Nodes[0].Addr + "?addr=" + c.Nodes[1].Addr + "&addr=" + c.Nodes[2].Addr
}

// Primary waits until a node serves a key, and returns it. It does not ask those
// that are down.
func (c *Cluster) Primary(key string, down ...*Server) (primary *Server) {
	c.tb.Helper()
	testkit.Eventually(c.tb, "a primary for "+key, func() bool {
		for _, primary = range c.but(down) {
			if primary.Client.Exists(context.Background(), key).Err() == nil {
				return true
			}
		}
		return false
	})
	return primary
}

// FailOver waits for the cluster to replace a key's killed or frozen primary.
func (c *Cluster) FailOver(down *Server, key string) {
	c.tb.Helper()
	c.giveUpAfter(hastyTimeout, down)
	c.Primary(key, down)
}

// AwaitReady waits until every node runs and knows the others, and every replica
// has caught up.
func (c *Cluster) AwaitReady() {
	c.tb.Helper()
	for _, node := range c.Nodes {
		testkit.Eventually(c.tb, "the cluster to agree", func() bool {
			view := node.Client.ClusterNodes(context.Background()).Val()
			return strings.Count(view, "slave") == shards && strings.Count(view, "master") == shards && !strings.Contains(view, "fail") &&
				strings.Contains(node.Client.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
		})
		if node.replication("role") == "slave" {
			node.awaitLink()
		}
	}
	c.giveUpAfter(patientTimeout)
}

func (c *Cluster) giveUpAfter(milliseconds string, down ...*Server) {
	c.tb.Helper()
	for _, node := range c.but(down) {
		node.Do("config", "set", "cluster-node-timeout", milliseconds)
	}
}

func (c *Cluster) but(down []*Server) []*Server {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(node *Server) bool { return slices.Contains(down, node) })
}
