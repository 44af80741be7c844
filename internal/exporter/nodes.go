package exporter

import (
	"cmp"
	"slices"

	"github.com/drover/drover/report"
)

func sourceUp() metric {
	return gauge("source_up", "1 while drover is attached to the source.", "source")
}

// putSourcesUp exports whether sources are up, and returns those that it had room for: those that are
// down, and then the same ones from scrape to scrape.
func putSourcesUp(s scrape, up metric, sources []report.Source) (listed []report.Source) {
	seen := labelSet{limit: maxSources}
	for _, source := range slices.SortedStableFunc(slices.Values(sources), func(a, b report.Source) int {
		return cmp.Or(cmp.Compare(oneIf(a.Up), oneIf(b.Up)), cmp.Compare(a.Name, b.Name))
	}) {
		if seen.admit(source.Name) {
			s.put(up, oneIf(source.Up), source.Name)
			listed = append(listed, source)
		}
	}
	return listed
}

func (m *metrics) collectExtremes(s scrape, r *report.Report) {
	nodes := r.Nodes()
	mostCost, leastCoverage := 0.0, oneIf(len(nodes) > 0)
	for _, node := range nodes {
		leastCoverage = min(leastCoverage, node.Coverage)
	}
	for _, source := range r.Sources {
		mostCost = max(mostCost, source.Cost)
	}
	s.put(m.leastCoverage, leastCoverage)
	s.put(m.mostCost, mostCost)
}

// collectSources counts all sources, also those that have no series of their own.
func (m *metrics) collectSources(s scrape, sources []report.Source) {
	var up float64
	for _, source := range sources {
		up += oneIf(source.Up)
	}
	s.put(m.sources, up, "up")
	s.put(m.sources, float64(len(sources))-up, "down")

	listed := putSourcesUp(s, m.up, sources)
	for _, source := range listed[:min(len(listed), s.share(maxSources))] {
		if source.Log {
			s.put(m.role, 1, source.Name, "query_log", "")
			continue
		}
		if !source.BesideCapture {
			s.put(m.seesMisses, oneIf(source.SeesMisses), source.Name)
			s.put(m.coverage, source.Coverage, source.Name)
			s.put(m.missCoverage, source.MissCoverage, source.Name)
		}
		m.packets.collect(s, &source)
		s.put(m.reconnects, float64(source.Reconnects), source.Name)
		s.put(m.commandRate, source.CommandRate, source.Name)
		s.put(m.cost, source.Cost, source.Name)
		s.put(m.costSeconds, source.CostSeconds, source.Name)
		switch {
		case source.Replica:
			s.put(m.role, 1, source.Name, "replica", source.Shard)
		case source.Shard != "": // a node that was never reached has no known role
			s.put(m.role, 1, source.Name, "primary", source.Shard)
		}
	}
}

func (m *metrics) collectShards(s scrape, shards []report.Shard) {
	seen := labelSet{limit: s.share(maxShards)}
	for _, shard := range slices.SortedStableFunc(slices.Values(shards), func(a, b report.Shard) int { return cmp.Compare(b.Skew, a.Skew) }) {
		if seen.admit(shard.Keyspace + "\n" + shard.Name) {
			s.put(m.shardRate, shard.CommandRate, shard.Keyspace, shard.Name)
			s.put(m.shardSkew, shard.Skew, shard.Keyspace, shard.Name)
		}
	}
}

// keyspacesByNode names each node's cluster or primary, if there are several nodes. A wave spans a
// cluster, so its node would make a label that changes from scrape to scrape.
func keyspacesByNode(r *report.Report) map[string]string {
	if len(r.Nodes()) < 2 {
		return nil
	}
	clusters, keyspaces := map[string]string{}, map[string]string{}
	for _, shard := range r.Shards {
		clusters[shard.Name] = shard.Keyspace
	}
	for _, source := range r.Sources {
		keyspaces[source.Name] = cmp.Or(clusters[source.Shard], source.Shard, source.Name)
	}
	return keyspaces
}
