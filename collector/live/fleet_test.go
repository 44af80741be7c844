package live

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/plan"
	"github.com/drover/drover/internal/testenv"
)

// fleetWatcher keeps the last state of each node that is not gone, by keyspace and name.
type fleetWatcher struct {
	*Fleet
	t       *testing.T
	mu      sync.Mutex
	states  map[[2]string]collector.SourceState
	answers map[string]int
}

func watchFleet(t *testing.T, opts Options, addrs ...string) *fleetWatcher {
	t.Helper()
	fleet, err := NewFleet(addrs, opts)
	if err != nil {
		t.Fatal(err)
	}
	w := &fleetWatcher{Fleet: fleet, t: t, states: map[[2]string]collector.SourceState{}, answers: map[string]int{}}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- fleet.Run(ctx, w.take) }()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	return w
}

func (w *fleetWatcher) take(b *collector.Batch) *collector.Batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if place := [2]string{b.Keyspace, b.Node}; b.State != nil {
		if w.states[place] = *b.State; b.State.Gone {
			delete(w.states, place)
		}
	}
	for _, e := range b.Events {
		if e.Op == collector.OpTTL {
			w.answers[b.Node]++
		}
	}
	b.Reset()
	return b
}

func (w *fleetWatcher) await(what string, cond func() bool) {
	w.t.Helper()
	testenv.Eventually(w.t, patience, what, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return cond()
	})
}

func (w *fleetWatcher) state(keyspace, n *testenv.Node) collector.SourceState {
	return w.states[[2]string{keyspace.Addr(), n.Addr()}]
}

func TestOnlyASeedsRefusalEndsTheRun(t *testing.T) {
	t.Parallel()
	open, locked := testenv.ClusterNode(t), testenv.ClusterNode(t, "--requirepass", "right")
	open.Meet(locked)
	w := watchFleet(t, Options{FailFast: true}, open.Addr())
	w.await("the refusal to be listed", func() bool {
		return w.state(open, open).Up && strings.Contains(w.state(open, locked).Problem, "password")
	})

	for _, addr := range []string{locked.Addr(), "redis://:mistaken@" + locked.Addr()} {
		fleet, err := NewFleet([]string{addr}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		err = fleet.Run(ctx, func(*collector.Batch) *collector.Batch { return collector.NewBatch() })
		if cancel(); !isAccessError(err) || strings.Contains(err.Error(), "mistaken") {
			t.Errorf("got %v", err)
		}
	}
}

func TestADetachedReplicaIsAKeyspaceOfItsOwn(t *testing.T) {
	t.Parallel()
	primary, replica := testenv.Standalone(t), testenv.Standalone(t)
	replica.Follow(primary)
	w := watchFleet(t, Options{}, primary.Addr(), replica.Addr())
	w.await("one keyspace", func() bool { return len(w.states) == 2 && w.state(primary, primary).Up && w.state(primary, replica).Up })

	if w.Probe(collector.KeyRef{Node: "elsewhere", Key: "k"}) || !w.Probe(collector.KeyRef{Node: replica.Addr(), Key: "k"}) {
		t.Error("a probe should be taken for a known node only")
	}
	w.await("the replica's answer", func() bool { return len(w.answers) == 1 && w.answers[replica.Addr()] == 1 })

	replica.Do("REPLICAOF", "NO", "ONE")
	w.await("two keyspaces", func() bool { return len(w.states) == 2 && w.state(replica, replica).Up })
}

func TestOneNodeOfAShardCountsItsWrites(t *testing.T) {
	top := topology{heard: map[string]*hearsay{}, views: []*view{{groups: []group{{
		keyspace: "seed", nodes: []listed{{name: "a", primary: "b"}, {name: "b"}, {name: "c", primary: "b"}},
	}}}}}
	for _, c := range []struct{ up, want string }{{"abc", "b"}, {"ac", "a"}, {"c", "c"}} {
		for _, name := range []string{"a", "b", "c"} {
			top.heard[name] = &hearsay{Info: Info{Load: plan.Load{Known: true}, Replica: name != "b"}, up: strings.Contains(c.up, name)}
		}
		nodes, _ := top.nodes()
		got := ""
		for _, n := range nodes {
			if top.heard[n.name].up && !n.PrimaryWatched {
				got += n.name
			}
		}
		if got != c.want {
			t.Errorf("with %s up, %q counts writes; want %s", c.up, got, c.want)
		}
	}
}

func TestNodesAreBounded(t *testing.T) {
	g := group{keyspace: "seed"}
	for i := range maxNodes + 5 {
		g.nodes = append(g.nodes, listed{name: fmt.Sprint("node", i)})
	}
	top := topology{heard: map[string]*hearsay{}, views: []*view{{groups: []group{g}}}}
	if nodes, excess := top.nodes(); len(nodes) != maxNodes || excess != 5 {
		t.Errorf("%d nodes, and %d left out", len(nodes), excess)
	}
}
