package sqlmatch

import (
	"slices"

	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/report"
)

// Every keyspace of a cache sees the database's log, and one of them gives the verdicts that rest on the
// log alone. It must leave out the statements that any of them can account for.

// siblingExplains reports whether a statement is the load of a key in another keyspace.
func (l *Log) siblingExplains(s *statement, q *query) bool {
	return slices.ContainsFunc(l.keyspaces(), func(other *Log) bool {
		if other == l {
			return false
		}
		missed, _ := other.missOf(s)
		theirs := other.queries.byHash[q.Hash]
		return missed != nil || theirs != nil && theirs.loads != nil
	})
}

// isAttributed reports whether an incident in the cache accounts for a query's statements at the given time.
func (l *Log) isAttributed(q *query, at Time) bool {
	return slices.ContainsFunc(l.keyspaces(), func(l *Log) bool {
		return slices.ContainsFunc(l.attributions, func(a *attribution) bool {
			in, at := a.incident, at.Add(-l.skew.offset)
			return a.query != nil && a.query.Hash == q.Hash && at >= in.Began.Add(-sameIncident) && (in.Ended == 0 || at <= in.Ended.Add(sameIncident))
		})
	})
}

// withdrawTwin takes back an incident that was found in the log alone, before a recording whose
// clock is ahead showed the cache's side of it.
func (l *Log) withdrawTwin(in *incident.Incident, q *query) {
	for _, keyspace := range l.keyspaces() {
		keyspace.incidents.Withdraw(func(twin *report.Incident) bool {
			return twin.Pattern == "" && twin.Kind == in.Kind && twin.Query == q.Text &&
				min(twin.Start.Sub(in.Start).Abs(), twin.Start.Sub(in.Start.Add(l.skew.offset)).Abs()) <= sameIncident
		})
	}
}
