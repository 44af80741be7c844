package sqlmatch

import (
	"slices"

	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/report"
)

// Every keyspace of a cache sees the database's log, and one of them gives the verdicts that rest on the
// log alone. It must leave out the statements that any of them can account for.

// siblingExplains reports whether a statement is the load of a key in another keyspace.
func (l *Log) siblingExplains(s *statement, q *query, literals []uint64) bool {
	return slices.ContainsFunc(l.keyspaces(), func(other *Log) bool {
		if other == l {
			return false
		}
		theirs := other.queries.byHash[q.Hash]
		return len(other.matchesOf(s, literals)) > 0 || theirs != nil && theirs.loads != nil
	})
}

// siblingsShare returns the part of a query's executions that answer misses in the other keyspaces.
func (l *Log) siblingsShare(q *query) (share float64) {
	for _, other := range l.keyspaces() {
		if theirs := other.queries.byHash[q.Hash]; other != l && theirs != nil {
			share += theirs.suitors.share
		}
	}
	return share
}

// isAttributed reports whether an incident in the cache accounts for a query's statements at the given time: one that
// names the query, or one of that time that alsoBy accepts.
func (l *Log) isAttributed(q *query, at Time, alsoBy func(*attribution) bool) bool {
	return slices.ContainsFunc(l.keyspaces(), func(l *Log) bool {
		return slices.ContainsFunc(l.attributions, func(a *attribution) bool {
			in, at := a.incident, at.Add(-l.skew.offset)
			return at >= in.Began.Add(-sameIncident) && (in.Ended == 0 || at <= in.Ended.Add(sameIncident)) &&
				(a.query != nil && a.query.Hash == q.Hash || alsoBy(a))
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
