package merge

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

func (r *rig) server(name, replication, cluster string) *host {
	h := r.host(name, name, name)
	h.state.Replication, h.state.ClusterID, h.state.Cluster = replication, cluster, cluster != ""
	return h
}

// wantKeyspaces compares the nodes that each detector would now have, written as "=a,b c=c".
func (r *rig) wantKeyspaces(wanted string) {
	r.t.Helper()
	nodes := map[string][]string{}
	for _, b := range r.out {
		others := slices.DeleteFunc(nodes[b.Keyspace], func(name string) bool { return name == b.Node })
		if nodes[b.Keyspace] = others; b.Node != "" && (b.State == nil || !b.State.Gone) {
			nodes[b.Keyspace] = append(others, b.Node)
		}
	}
	var got []string
	for _, keyspace := range slices.Sorted(maps.Keys(nodes)) {
		if slices.Sort(nodes[keyspace]); len(nodes[keyspace]) > 0 {
			got = append(got, keyspace+"="+strings.Join(nodes[keyspace], ","))
		}
	}
	want(r.t, "keyspaces", strings.Join(got, " "), wanted)
}

func TestServersAreToldApartByIdentity(t *testing.T) {
	r := newRig(t)
	a, replica, b := r.server("a", "1", ""), r.server("ar", "1", ""), r.server("b", "", "")
	replica.state.Replica, b.state.Up = true, false
	hosts := []*host{replica, a, b, r.server("c1", "3", "c"), r.server("d1", "4", "d"), r.server("c2", "5", "c"), r.server("unknown", "", "")}
	r.run(time.Second, hosts...)
	r.wantKeyspaces("=a,ar,b,unknown c1=c1,c2 d1=d1")

	b.state.Up, b.state.Replication = true, "2"
	r.run(time.Second, hosts...)
	r.wantKeyspaces("=a,ar,unknown b=b c1=c1,c2 d1=d1")

	// A failover, a restart and a new member of a cluster change ids, and move nothing.
	replica.state.Replica, replica.state.Replication = false, "6"
	b.state.ID, b.state.Replication = "restarted", "7"
	hosts[3].state.ClusterID = "0"
	r.run(time.Second, hosts...)
	r.wantKeyspaces("=a,ar,unknown b=b c1=c1,c2 d1=d1")

	a.state.Replica, a.state.Replication = true, "7"
	r.run(time.Second, hosts...)
	r.wantKeyspaces("=ar,unknown b=a,b c1=c1,c2 d1=d1")
	want(t, "dropped", r.dropped(), 0)
}

func TestASuccessorTakesOverTheKeyspace(t *testing.T) {
	r := newRig(t)
	old, other, successor := r.server("a", "1", ""), r.server("b", "2", ""), r.server("c", "3", "")
	r.run(time.Second, old, other)
	r.run(2*silentAfter, other)
	want(t, "marks", slices.Equal(r.marks(), []collector.Mark{collector.Vacated}), true)
	r.run(time.Second, other, successor)
	r.wantKeyspaces("=a,c b=b")
	r.run(time.Second, other, successor, old)
	r.wantKeyspaces("=c a=a b=b")
}

func TestKeyspacesAreBounded(t *testing.T) {
	r := newRig(t)
	var hosts []*host
	for i := range 2 * maxKeyspaces {
		hosts = append(hosts, r.server(fmt.Sprint("s", i), fmt.Sprint(i), ""))
	}
	r.run(time.Second, hosts...)
	seen := map[string]bool{}
	for _, b := range r.out {
		seen[b.Keyspace] = true
	}
	want(t, "keyspaces", len(seen), maxKeyspaces)
}

func TestAReplicaWithAnotherSecretIsReported(t *testing.T) {
	r := newRig(t)
	primary, replica := r.server("a", "1", ""), r.server("b", "1", "")
	replica.state.Replica = true
	r.run(time.Second, primary, replica)
	r.wantProblem("b", true, "")
	replica.open.header.IDSpace = 5
	r.run(time.Second, primary, replica)
	r.wantProblem("b", true, "--kafka.secret-file")
}
