//go:build full && unix

package acceptance

import (
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func TestTopologyChanges(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"cluster grows and shrinks":   clusterGrowsAndShrinks,
		"cluster loses its seed":      clusterLosesItsSeed,
		"Sentinel fails over":         sentinelFailsOver,
		"failover to an empty node":   failoverToEmptyNode,
		"Sentinel picks an empty one": sentinelPicksEmptyNode,
		"a frozen node delays none":   frozenNode,
		"a clock that is far ahead":   func(t *testing.T) { skewedClock(t, 7*time.Minute) },
		"a clock that is far behind":  func(t *testing.T) { skewedClock(t, -7*time.Minute) },
	})
}

func clusterGrowsAndShrinks(t *testing.T) {
	nodes := testenv.Cluster(t, 2)
	low, high := nodes[0], nodes[1]
	r := watchFleet(t, low.Addr(), high.Addr())
	r.awaitNodes(asPrimary(low), asPrimary(high))
	setKeys(low, "{b}:item:", 30)

	added := testenv.ClusterNode(t)
	added.Meet(nodes...)
	r.awaitNodes(asPrimary(low), asPrimary(high), asPrimary(added))
	added.Await("cluster_state:ok", "CLUSTER", "INFO")
	move := func(from, to *testenv.Node) {
		slot := collector.Slot("{b}")
		to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.ID())
		from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.ID())
		host, port, _ := net.SplitHostPort(to.Addr())
		for _, key := range from.Client.ClusterGetKeysInSlot(t.Context(), slot, 1000).Val() {
			from.Do("MIGRATE", host, port, key, 0, 5000)
		}
		for _, n := range []*testenv.Node{to, from, high} {
			n.Do("CLUSTER", "SETSLOT", slot, "NODE", to.ID())
		}
	}
	move(low, added)
	for i := range 30 {
		added.Do("GET", fmt.Sprint("{b}:item:", i))
	}
	setKeys(added, "{b}:new:", 20)
	r.wantTraffic("{b}:new", 0, 20)
	r.wantTraffic("{b}:item", 30, 3*30) // each key was set, sent and restored
	move(added, low)

	id := added.ID()
	added.Stop()
	r.awaitNodes(asPrimary(low), asPrimary(high), asDown(added))
	low.Do("CLUSTER", "FORGET", id)
	high.Do("CLUSTER", "FORGET", id)
	r.awaitNodes(asPrimary(low), asPrimary(high))
	r.wantNoIncident()
}

func clusterLosesItsSeed(t *testing.T) {
	nodes := testenv.Cluster(t, 3)
	seed, replica := nodes[0], testenv.ClusterNode(t)
	replica.Meet(nodes...)
	replica.Follow(seed)
	r := watchFleet(t, seed.Addr())
	r.awaitNodes(asPrimary(seed), asPrimary(nodes[1]), asPrimary(nodes[2]), asReplica(replica, seed))
	setKeys(seed, "{b}:item:", 50)
	r.wantTraffic("{b}:item", 0, 50)
	for _, n := range nodes[1:] {
		n.Await("slave "+seed.ID(), "CLUSTER", "NODES")
	}

	replica.Do("CONFIG", "SET", "notify-keyspace-events", "")
	seed.Stop()
	replica.Await("role:master", "INFO", "replication")
	r.awaitNodes(asDown(seed), asPrimary(nodes[1]), asPrimary(nodes[2]), asPrimary(replica)) // which includes seeing misses
	replica.Await("cluster_state:ok", "CLUSTER", "INFO")
	setKeys(replica, "{b}:later:", 20)
	r.wantTraffic("{b}:later", 0, 20)

	added := testenv.ClusterNode(t)
	added.Meet(nodes[1], nodes[2], replica)
	r.awaitNodes(asDown(seed), asPrimary(nodes[1]), asPrimary(nodes[2]), asPrimary(replica), asPrimary(added))
	r.wantNoIncident()
}

func sentinelFailsOver(t *testing.T) {
	primary, replica, sentinel := testenv.Standalone(t), testenv.Standalone(t), testenv.Sentinel(t)
	replica.Follow(primary)
	sentinel.Monitor("cache", primary)
	r := watchFleet(t, sentinel.Addr())
	r.awaitNodes(asPrimary(primary), asReplica(replica, primary))
	setKeys(primary, "item:", 50)
	r.wantTraffic("item", 0, 50)

	replica.Do("CONFIG", "SET", "notify-keyspace-events", "")
	primary.Stop()
	replica.Await("role:master", "INFO", "replication")
	r.awaitNodes(asDown(primary), asPrimary(replica))
	if err := primary.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	primary.Follow(replica)
	r.awaitNodes(asReplica(primary, replica), asPrimary(replica))
	setKeys(replica, "later:", 20)
	r.wantTraffic("later", 0, 20)
	r.wantNoIncident()
}

const products = 600

// readProducts reads each product at a steady pace, and fills those that are missing.
func readProducts(t *testing.T, n *testenv.Node) {
	pace := time.NewTicker(4 * time.Millisecond)
	defer pace.Stop()
	for i := range products {
		<-pace.C
		if key := fmt.Sprint("{b}:product:", i); n.Client.Get(t.Context(), key).Err() != nil {
			n.Do("SET", key, "v")
		}
	}
}

func sentinelPicksEmptyNode(t *testing.T) {
	primary, empty, sentinel := testenv.Standalone(t), testenv.Standalone(t, "--replica-read-only", "no"), testenv.Sentinel(t)
	setKeys(primary, "{b}:product:", products)
	empty.Follow(primary)
	empty.Do("FLUSHALL")
	sentinel.Monitor("cache", primary)
	r := watchFleet(t, sentinel.Addr())
	r.awaitNodes(asPrimary(primary), asReplica(empty, primary))
	readProducts(t, primary)
	readProducts(t, primary)

	primary.Stop()
	testenv.Eventually(t, fleetPatience, "the failover", func() bool {
		return empty.Client.InfoMap(t.Context(), "replication").Item("Replication", "role") == "master"
	})
	readProducts(t, empty)
	if in := r.awaitIncident(report.Avalanche); in.Cause != report.CauseFailover || in.Node != empty.Addr() {
		t.Errorf("want a failover to %s, got %+v", empty.Addr(), in)
	}
}

func failoverToEmptyNode(t *testing.T) {
	nodes := testenv.Cluster(t, 2, "--cluster-replica-no-failover", "yes")
	primary := nodes[0]
	// A wrong password keeps the replica from ever getting the keys.
	empty := testenv.ClusterNode(t, "--masteruser", "nobody", "--masterauth", "wrong", "--cluster-replica-no-failover", "yes")
	empty.Meet(nodes...)
	empty.Do("CLUSTER", "REPLICATE", primary.ID())
	r := watchFleet(t, nodes[1].Addr())
	r.awaitNodes(asPrimary(primary), asPrimary(nodes[1]), asReplica(empty, primary))
	setKeys(primary, "{b}:product:", products)
	readProducts(t, primary)
	readProducts(t, primary)

	primary.Stop()
	empty.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	empty.Await("cluster_state:ok", "CLUSTER", "INFO")
	readProducts(t, empty)
	if in := r.awaitIncident(report.Avalanche); in.Cause != report.CauseFailover || in.Node != empty.Addr() {
		t.Errorf("want a failover to %s, got %+v", empty.Addr(), in)
	}
}

func frozenNode(t *testing.T) {
	first, second, sound := testenv.Standalone(t), testenv.Standalone(t), testenv.Standalone(t)
	signal := func(n *testenv.Node, s syscall.Signal) {
		if err := syscall.Kill(n.PID(), s); err != nil {
			t.Fatal(err)
		}
	}
	signal(first, syscall.SIGSTOP)
	r := watchFleet(t, first.Addr(), second.Addr(), sound.Addr())
	r.awaitNodes(asDown(first), asPrimary(second), asPrimary(sound))
	signal(second, syscall.SIGSTOP)
	herd(t, "front-page", 60, sound)
	if in := r.awaitIncident(report.Stampede); in.Node != sound.Addr() {
		t.Errorf("got %+v", in)
	}
	r.awaitNodes(asDown(first), asDown(second), asPrimary(sound))
	signal(first, syscall.SIGCONT)
	signal(second, syscall.SIGCONT)
	r.awaitNodes(asPrimary(first), asPrimary(second), asPrimary(sound))
}

func skewedClock(t *testing.T, skew time.Duration) {
	primary, replica := testenv.Standalone(t), testenv.Standalone(t)
	replica.Follow(primary)
	r := watchFleet(t, primary.Addr(), testenv.StartProxy(t, replica.Addr(), testenv.ShiftStamps(func() time.Duration { return skew })).Addr())
	r.await("both nodes", func(got *report.Report) bool {
		return len(got.Sources) == 2 && got.Sources[0].Up && got.Sources[1].Up
	})
	for i := range 50 {
		key := fmt.Sprint("item:", i)
		primary.Do("SET", key, "v")
		primary.Do("GET", key)
		replica.Client.Get(t.Context(), key)
	}
	r.wantTraffic("item", 100, 50)
	if got := r.Report(); got.Dropped.Events > 0 || time.Since(got.End).Abs() > time.Minute {
		t.Errorf("dropped %d events, and ends at %v", got.Dropped.Events, got.End)
	}
}
