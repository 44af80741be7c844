package live

import (
	"cmp"
	"slices"
)

// view is what one seed last told.
type view struct {
	seed   *seed
	groups []group
}

// hearsay is what a node last said of itself.
type hearsay struct {
	Info
	up bool
	// keysAsPrimary outlasts the node's death or demotion, for comparison with its successor.
	keysAsPrimary uint64
}

// topology works out from the seeds' views which nodes there are, and where each belongs.
type topology struct {
	// views are in the order in which they first came, so that a late seed renames no keyspace.
	views []*view
	heard map[string]*hearsay
}

type placed struct {
	listed
	Placement
	seed *seed
}

func (t *topology) about(name string) *hearsay {
	if t.heard[name] == nil {
		t.heard[name] = &hearsay{}
	}
	return t.heard[name]
}

// identities returns what tells a node from all others. Some may be empty.
func (t *topology) identities(n listed) []string {
	return []string{n.name, n.id, t.about(n.name).RunID}
}

// ties returns what a node has in common only with those that hold the same keys.
func (t *topology) ties(n listed) []string {
	heard := t.about(n.name)
	return append(t.identities(n), heard.ReplicationID)
}

// nodes returns every node once, and the number that are left out for being too many.
func (t *topology) nodes() (nodes []placed, excess int) {
	taken, keyspaces := map[string]bool{}, map[string]string{}
	for _, v := range t.views {
		for i := range v.groups {
			g := &v.groups[i]
			keyspace, clusterID := t.keyspaceOf(g, keyspaces, nodes), g.clusterID()
			for _, n := range g.nodes {
				for _, tie := range t.ties(n) {
					if tie != "" && keyspaces[tie] == "" {
						keyspaces[tie] = keyspace
					}
				}
				identities := t.identities(n)
				switch {
				case n.unwatched, slices.ContainsFunc(identities, func(id string) bool { return taken[id] }):
				case len(nodes) == maxNodes:
					excess++
				default:
					nodes = append(nodes, placed{n, Placement{Keyspace: keyspace, clusterID: clusterID}, v.seed})
					for _, id := range identities {
						taken[id] = id != ""
					}
				}
			}
		}
	}
	for name := range t.heard {
		if keyspaces[name] == "" {
			delete(t.heard, name)
		}
	}
	t.placeInShards(nodes)
	return nodes, excess
}

func (g *group) clusterID() string {
	if !slices.ContainsFunc(g.nodes, func(n listed) bool { return n.myself }) { // only a cluster marks one
		return ""
	}
	return slices.MinFunc(g.nodes, func(a, b listed) int { return cmp.Compare(a.id, b.id) }).id
}

// keyspaceOf joins a group to the earlier one that it has ties with. A failover cuts the ties, so
// it stays joined until both have a primary that is up.
func (t *topology) keyspaceOf(g *group, keyspaces map[string]string, earlier []placed) string {
	for _, n := range g.nodes {
		for _, tie := range t.ties(n) {
			if keyspace := keyspaces[tie]; keyspace != "" {
				g.joined = keyspace
				return keyspace
			}
		}
	}
	leads := func(n listed) bool { return t.about(n.name).up && !t.about(n.name).Replica }
	if g.joined != "" && slices.ContainsFunc(g.nodes, leads) &&
		slices.ContainsFunc(earlier, func(n placed) bool { return n.Keyspace == g.joined && leads(n.listed) }) {
		g.joined = ""
	}
	return cmp.Or(g.joined, g.keyspace)
}

// placeInShards finds each node's primary, and the one node of each shard whose writes count: the
// primary or, while that cannot be watched, the first replica that can.
func (t *topology) placeInShards(nodes []placed) {
	primaries, counter, announced := map[string]string{}, map[string]string{}, map[string]string{}
	for _, n := range nodes {
		announced[n.name] = n.announced
		if heard := t.about(n.name); heard.ReplicationID != "" && !heard.Replica {
			primaries[heard.ReplicationID] = n.name
		}
	}
	for i := range nodes {
		n, heard := &nodes[i], t.about(nodes[i].name)
		// A node knows its own role before the others do.
		if n.Shard = n.name; heard.Replica || !heard.Known {
			n.Shard = cmp.Or(primaries[heard.ReplicationID], n.primary, heard.Primary, n.name)
		}
		if heard.up && (n.Shard == n.name || counter[n.Shard] == "") {
			counter[n.Shard] = n.name
		}
	}
	for i := range nodes {
		n := &nodes[i]
		n.announcedShard = announced[n.Shard]
		n.PrimaryWatched = n.Shard != n.name && counter[n.Shard] != "" && counter[n.Shard] != n.name
	}
}
