package detector

import (
	"slices"
	"time"
)

// Every keyspace of a cache sees the database's log, and one of them gives the verdicts that rest on the
// log alone. It must leave out the statements that any of them can account for.

func (d *Detector) keyspaces() []*Detector {
	if d.config.Siblings == nil {
		return []*Detector{d}
	}
	return d.config.Siblings()
}

// siblingExplains reports whether a statement is the load of a key in another keyspace.
func (d *Detector) siblingExplains(s *statement, q *query) bool {
	return slices.ContainsFunc(d.keyspaces(), func(other *Detector) bool {
		if other == d {
			return false
		}
		missed, _ := other.missOf(s)
		theirs := other.log.queries.byHash[q.Hash]
		return missed != nil || theirs != nil && theirs.loads != nil
	})
}

// claimed reports whether an incident in the cache accounts for a query's statements at the given time.
func (d *Detector) claimed(q *query, at instant) bool {
	return slices.ContainsFunc(d.keyspaces(), func(d *Detector) bool {
		return slices.ContainsFunc(d.log.claims, func(c *claim) bool {
			in, at := c.incident, at.Add(-d.log.skew.offset)
			return in.query != nil && in.query.Hash == q.Hash && at >= in.start.Add(-2*time.Second) && (in.end == 0 || at <= in.end.Add(2*time.Second))
		})
	})
}

// withdrawTwin takes back an incident that was found in the log alone, before a recording whose
// clock is ahead showed the cache's side of it.
func (d *Detector) withdrawTwin(in *incident, q *query) {
	for _, keyspace := range d.keyspaces() {
		keyspace.withdraw(func(twin *Incident) bool {
			return twin.Pattern == "" && twin.Kind == in.Kind && twin.Query == q.Text &&
				min(twin.Start.Sub(in.Start).Abs(), twin.Start.Sub(in.Start.Add(d.log.skew.offset)).Abs()) <= 2*time.Second
		})
	}
}
