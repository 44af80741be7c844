package merge

import (
	"maps"
	"slices"

	"github.com/drover/drover/collector"
)

// One name may be given to servers that have nothing to do with each other, so a cache has keyspaces.
// Nodes that are found to hold the same keys become a family, and stay one through restarts and
// failovers, which change their ids. Each family has a keyspace to itself. The first keyspace has no
// name, and also takes the nodes that tell nothing of who they are.

// maxKeyspaces bounds those of a cache. Further families share the last.
const maxKeyspaces = 16

// home is where a node belongs. Families are numbered by age, from 1.
type home struct {
	family   uint64
	keyspace string
}

// ties is what a view has in common only with those that hold the same keys. Any may be empty.
type ties struct {
	replication, cluster string
	// local is the forwarder's own name for the keyspace.
	by      *forwarder
	local   string
	replica bool
}

func (v *view) ties() ties {
	if s := &v.state; s.Live && !s.Log {
		return ties{s.Replication, s.ClusterID, v.by, v.keyspace, s.Replica}
	}
	return ties{}
}

func (t ties) meet(other ties) bool {
	return t.replication != "" && t.replication == other.replication || t.cluster != "" && t.cluster == other.cluster ||
		t.local != "" && t.by == other.by && t.local == other.local
}

// identifies reports whether a node that meets no other's ties is known to stand alone.
func (v *view) identifies() bool {
	s := &v.state
	return s.Live && s.Replication != "" && (!s.Cluster || s.ClusterID != "")
}

func (n *node) watched() bool { return n.followed != nil && n.followed.by.active() }

// settle puts a followed node in its keyspace, together with those that it is tied to.
func (c *cache) settle(v *view) {
	n, now := v.node, v.ties()
	if n.settledBy == now {
		return
	}
	n.settledBy = now
	kin := []*node{n}
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		if other := c.byName[name]; other != n && other.watched() && other.followed.ties().meet(now) {
			kin = append(kin, other)
		}
	}
	to := eldest(kin).home
	if to.family == 0 {
		if !v.identifies() {
			return
		}
		c.families++
		to.family = c.families
	}
	if taken := c.takenFrom(to.family, kin); taken[to.keyspace] {
		to.keyspace = c.freeKeyspace(n.name, taken)
	}
	for _, member := range kin {
		c.move(member, to)
	}
}

// eldest returns the node whose family the others join: a primary's before a replica's, and then the oldest.
func eldest(kin []*node) *node {
	best := kin[0]
	for _, n := range kin {
		replica, bestIsReplica := n.followed.state.Replica, best.followed.state.Replica
		if n.family != 0 && (best.family == 0 || bestIsReplica && !replica || bestIsReplica == replica && n.family < best.family) {
			best = n
		}
	}
	return best
}

// takenFrom returns the keyspaces of other families. One whose forwarders are all away is free, because
// a server that is replaced comes back as a stranger.
func (c *cache) takenFrom(family uint64, kin []*node) map[string]bool {
	taken := map[string]bool{}
	for _, n := range c.byName {
		if n.family != 0 && n.family != family && n.watched() && !slices.Contains(kin, n) {
			taken[n.keyspace] = true
		}
	}
	return taken
}

func (c *cache) freeKeyspace(name string, taken map[string]bool) string {
	switch known := slices.Contains(c.keyspaces, name); {
	case !taken[""]:
		return ""
	case known && !taken[name]:
		return name
	case !known && len(c.keyspaces) < maxKeyspaces:
		c.keyspaces = append(c.keyspaces, name)
		return name
	}
	if i := slices.IndexFunc(c.keyspaces, func(k string) bool { return !taken[k] }); i >= 0 {
		return c.keyspaces[i]
	}
	return c.keyspaces[len(c.keyspaces)-1]
}

func (c *cache) move(n *node, to home) {
	if v := n.followed; n.keyspace != to.keyspace && n.told {
		c.sendState(v, collector.SourceState{Live: true, Gone: true})
		n.home = to
		c.sendState(v, v.state)
	}
	n.home = to
}

// reviewKeyspaces tells of each keyspace that has lost its last forwarder, whose incidents would never end.
func (c *cache) reviewKeyspaces() {
	if len(c.keyspaces) == 1 {
		return
	}
	moving := map[string]bool{}
	for _, n := range c.byName {
		if v := n.followed; v != nil && !v.state.Log && (v.by.active() || len(v.by.queue) > 0) {
			moving[n.keyspace] = true
		}
	}
	for _, keyspace := range c.keyspaces {
		if !moving[keyspace] && (c.moving == nil || c.moving[keyspace]) {
			b := c.m.newBatch()
			b.Mark, b.Keyspace = collector.Vacated, keyspace
			c.send(b)
		}
	}
	c.moving = moving
}
