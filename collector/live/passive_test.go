package live

import (
	"context"
	"strings"
	"testing"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

func hasRunID(n *testenv.Node, state collector.SourceState) bool {
	return strings.Contains(n.Do("INFO", "server"), "run_id:"+state.ID+"\r")
}

func TestWithoutDiscoveryOnlyTheGivenNodesAreWatched(t *testing.T) {
	t.Parallel()
	nodes, replica := testenv.Cluster(t, 2), testenv.ClusterNode(t)
	primary, opts := nodes[0], Options{NoDiscovery: true}
	primary.Meet(replica)
	replica.Follow(primary)
	for _, n := range []*testenv.Node{primary, replica} {
		name := strings.Replace(n.Addr(), "127.0.0.1", "localhost", 1)
		w := watchFleet(t, opts, name)
		w.await("the node alone, in the shard that its cluster knows", func() bool {
			s := w.states[[2]string{name, name}]
			return len(w.states) == 1 && s.Up && s.Cluster && s.Shard == primary.Addr() && s.Replica == (n == replica) && hasRunID(n, s)
		})
	}
	if stats := nodes[1].Do("INFO", "commandstats"); strings.Contains(stats, "cmdstat_monitor") {
		t.Errorf("another node was watched: %s", stats)
	}
	w := watchFleet(t, opts, primary.Addr(), nodes[1].Addr())
	w.await("two nodes of one keyspace", func() bool {
		up := map[string]int{}
		for place, s := range w.states {
			if s.Up {
				up[place[0]]++
			}
		}
		return len(w.states) == 2 && (up[primary.Addr()] == 2 || up[nodes[1].Addr()] == 2)
	})
}

func TestWithoutDiscoveryASentinelIsAnError(t *testing.T) {
	t.Parallel()
	fleet, err := NewFleet([]string{testenv.Sentinel(t).Addr()}, Options{NoDiscovery: true})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err = fleet.Run(ctx, func(*collector.Batch) *collector.Batch { return collector.NewBatch() })
	if err == nil || !strings.Contains(err.Error(), "--redis.no-discovery (it is a Sentinel") {
		t.Errorf("got %v", err)
	}
}

func TestAPassiveFleetOnlyAnswers(t *testing.T) {
	t.Parallel()
	nodes := testenv.Cluster(t, 2)
	w := watchFleet(t, Options{Passive: true, EnableNotifications: true, HotKeys: true}, nodes[0].Addr())
	for _, n := range nodes {
		w.await("the node", func() bool {
			s := w.state(nodes[0], n)
			return s.Up && s.Cluster && s.Shard == n.Addr() && hasRunID(n, s) && !s.Commands && s.Remedy == ""
		})
		w.Probe(collector.KeyRef{Node: n.Addr(), Key: "k"})
	}
	w.await("the answer of the key's owner", func() bool { return len(w.answers) == 1 })
	client, err := w.Client(nodes[0].Addr(), 0)
	if err != nil {
		t.Fatal(err)
	}
	must(t, client.Set(t.Context(), "k", "v", 0))
	for _, n := range nodes {
		stats := n.Do("INFO", "commandstats", "errorstats")
		for _, unwanted := range []string{"cmdstat_monitor", "subscribe", "cmdstat_config|set", "hotkeys", "errorstat_ERR"} {
			if strings.Contains(stats, unwanted) {
				t.Errorf("%s in %s", unwanted, stats)
			}
		}
	}
}

func TestAPassiveSourceTellsOfAnOutageAndKeepsNoTime(t *testing.T) {
	t.Parallel()
	for _, acl := range []string{"+info", "-info"} {
		server := testenv.Redis(t, "--user", "default", "on", "nopass", "~*", "+@all", acl)
		w := watch(t, Options{Addr: server.Addr(), Passive: true})
		if s := w.up(); s.warnings() != 0 || (s.state.ID != "") != (acl == "+info") {
			t.Errorf("%s: %+v", acl, s)
		}
		_ = testenv.Client(t, server.Addr()).ShutdownNoSave(t.Context()) // it does not answer
		if s := w.await("the outage", func(s seen) bool { return s.state.Problem != "" }); s.until != 0 || len(s.events) != 0 {
			t.Errorf("%s: %+v", acl, s)
		}
	}
}
