package testenv

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/redisserver"
)

const (
	settleTimeout = 30 * time.Second
	clusterSlots  = 16384
)

// Node is a server, and a client that is logged in to it.
type Node struct {
	*redisserver.Server
	Client *redis.Client
	t      testing.TB
}

func newNode(t testing.TB, opts redisserver.Options) *Node {
	t.Helper()
	addr := "redis://"
	for i, arg := range opts.Args {
		if arg == "--requirepass" {
			addr += ":" + opts.Args[i+1] + "@"
		}
	}
	server := start(t, opts)
	return &Node{server, Client(t, addr+server.Addr()), t}
}

func replicating(args []string) []string {
	return append([]string{"--repl-diskless-sync-delay", "0"}, args...)
}

// Standalone starts a server that serves its replicas without delay.
func Standalone(t testing.TB, args ...string) *Node {
	t.Helper()
	return newNode(t, redisserver.Options{Args: replicating(args)})
}

// Sentinel starts a Sentinel that monitors nothing yet.
func Sentinel(t testing.TB, args ...string) *Node {
	t.Helper()
	return newNode(t, redisserver.Options{Sentinel: true, Args: args})
}

// ClusterNode starts a cluster node that knows no other.
func ClusterNode(t testing.TB, args ...string) *Node {
	t.Helper()
	quick := []string{"--cluster-node-timeout", "1000", "--cluster-require-full-coverage", "no", "--cluster-allow-replica-migration", "no"}
	return newNode(t, redisserver.Options{Cluster: true, Args: append(quick, replicating(args)...)})
}

// Cluster starts primaries that share the slots evenly, in order, and returns once they serve them.
func Cluster(t testing.TB, primaries int, args ...string) []*Node {
	t.Helper()
	nodes := make([]*Node, primaries)
	for i := range nodes {
		nodes[i] = ClusterNode(t, args...)
		nodes[i].Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		nodes[i].Do("CLUSTER", "ADDSLOTSRANGE", i*clusterSlots/primaries, (i+1)*clusterSlots/primaries-1)
		nodes[i].Meet(nodes[:i]...)
	}
	for _, n := range nodes {
		n.Await("cluster_state:ok", "CLUSTER", "INFO")
		n.Await("cluster_slots_ok:16384", "CLUSTER", "INFO")
	}
	return nodes
}

// Do runs a command that must succeed, and returns its reply if that is text.
func (n *Node) Do(args ...any) string {
	n.t.Helper()
	reply, err := n.Client.Do(n.t.Context(), args...).Result()
	if err != nil {
		n.t.Fatalf("%v: %v", args, err)
	}
	text, _ := reply.(string)
	return text
}

// Await repeats a command until its reply holds want.
func (n *Node) Await(want string, args ...any) {
	n.t.Helper()
	Eventually(n.t, settleTimeout, want, func() bool { return strings.Contains(n.Do(args...), want) })
}

// ID returns a cluster node's id.
func (n *Node) ID() string { return n.Do("CLUSTER", "MYID") }

// Meet introduces a cluster node to others, and waits until they know each other.
func (n *Node) Meet(others ...*Node) {
	n.t.Helper()
	for _, other := range others {
		host, port, _ := net.SplitHostPort(other.Addr())
		n.Do("CLUSTER", "MEET", host, port, other.BusPort())
	}
	for _, other := range others {
		n.Await(other.ID(), "CLUSTER", "NODES")
		other.Await(n.ID(), "CLUSTER", "NODES")
	}
}

// Follow makes the node a replica of primary, and waits until it is in step.
func (n *Node) Follow(primary *Node) {
	n.t.Helper()
	if host, port, _ := net.SplitHostPort(primary.Addr()); n.BusPort() == 0 {
		n.Do("REPLICAOF", host, port)
	} else {
		n.Do("CLUSTER", "REPLICATE", primary.ID())
	}
	n.Await("master_link_status:up", "INFO", "replication")
	primary.Await("state=online", "INFO", "replication")
}

// Monitor makes a Sentinel watch primary under a name, with a quorum of one.
func (n *Node) Monitor(name string, primary *Node) {
	n.t.Helper()
	host, port, _ := net.SplitHostPort(primary.Addr())
	n.Do("SENTINEL", "MONITOR", name, host, port, 1)
	n.Do("SENTINEL", "SET", name, "down-after-milliseconds", 1000, "failover-timeout", 2000)
	if password := primary.Client.Options().Password; password != "" {
		n.Do("SENTINEL", "SET", name, "auth-pass", password)
	}
}
