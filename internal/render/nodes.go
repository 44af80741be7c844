package render

import (
	"fmt"
	"slices"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxShards = 10

// severalServers reports whether a node's name tells the reader anything. Recordings have no shard.
func severalServers(r *report.Report) bool {
	return len(r.Nodes()) > 1 && slices.ContainsFunc(r.Sources, func(s report.Source) bool { return s.Shard != "" })
}

// place is a sentence on where an incident happened, if that is not obvious.
func place(i *report.Incident, nameNode bool) string {
	switch {
	case i.Node != "" && i.Slot != nil:
		return fmt.Sprintf(" It is on node %s, slot %d.", i.Node, *i.Slot)
	case i.Node != "" && nameNode:
		return " It was seen on node " + i.Node + "."
	}
	return ""
}

func on(server string) string {
	if server == "" {
		return ""
	}
	return " on " + server
}

func fromSamples(estimated bool) string {
	if estimated {
		return ", estimated from samples"
	}
	return ""
}

// sampling gives the coverage and cost of the node that was seen least.
func (d *document) sampling(r *report.Report) {
	var least *report.Source
	var sampled uint64
	nodes := r.Nodes()
	for n := range nodes {
		if s := &nodes[n]; s.Coverage > 0 && s.Coverage < 1 {
			if sampled++; least == nil || s.Coverage < least.Coverage {
				least = s
			}
		}
	}
	if least == nil {
		if r.Estimated {
			d.say("Some of the traffic was sampled, so counts are estimates.")
		}
		return
	}
	subject := "The traffic was sampled, so counts are estimates. drover"
	if len(nodes) > 1 {
		subject = fmt.Sprintf("The traffic on %d of %d nodes was sampled, so counts are estimates. On %s, the least covered, drover", sampled, len(nodes), least.Name+inCache(least.Cache))
	}
	seen := "commands " + units.Percent(least.Coverage) + " of the time"
	if least.MissCoverage > 0 {
		seen += " and misses " + units.Percent(least.MissCoverage)
	}
	d.say(fmt.Sprintf("%s saw %s, at an estimated cost to Redis of %s of a core.", subject, seen, units.Percent(least.Cost)))
}

func (d *document) shards(shards []report.Shard) {
	severalClusters := slices.ContainsFunc(shards, func(s report.Shard) bool { return s.Keyspace != shards[0].Keyspace })
	cacheOf := func(s report.Shard) string { return s.Cache }
	fairTable(d, "Shards", "commands a second\tskew (1 is even)\tprimary", shards, maxShards, cacheOf, func(s report.Shard) string {
		if severalClusters {
			s.Name += " of " + s.Keyspace
		}
		return fmt.Sprintf("%s\t%.2f\t%s", units.Rounded(s.CommandRate), s.Skew, s.Name)
	})
}
