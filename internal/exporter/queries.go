package exporter

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
)

const maxQueryLabel = 200

// collectQueries exports the queries that load a pattern, then those that cost most. The overflow is left
// out: it falls when a query rises into the list, and a counter must not.
func (m *metrics) collectQueries(s scrape, r *report.Report) {
	s.put(m.statements, float64(r.Statements))
	s.put(m.logPartial, oneIf(r.Log.Partial))
	s.put(m.logSkew, r.Log.SkewSeconds)
	seen := labelSet{limit: s.share(maxQueries)}
	for _, q := range slices.SortedStableFunc(slices.Values(r.Queries), func(a, b report.Query) int {
		return cmp.Compare(oneIf(a.Pattern == ""), oneIf(b.Pattern == ""))
	}) {
		if q.Query == report.OverflowQuery || !q.Ranked() || !seen.admit(q.Query) {
			continue
		}
		label := queryLabel(q.Query)
		s.put(m.executions, float64(q.Count), label)
		s.put(m.querySeconds, q.Seconds, label)
		s.put(m.noRows, float64(q.NoRows), label)
		if q.Pattern != "" {
			s.put(m.queryInfo, 1, label, q.Pattern)
		}
	}
}

// queryLabel cuts a long query, and adds a digest that keeps it apart from others with the same ends.
func queryLabel(query string) string {
	if cut := render.Cut(query, maxQueryLabel); cut != query {
		return fmt.Sprintf("%s #%016x", cut, xxh3.HashString(query))
	}
	return query
}
