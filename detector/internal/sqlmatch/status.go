package sqlmatch

import (
	"slices"
	"time"

	"github.com/drover/drover/report"
)

// AddTo puts the queries, and what there is to say of the log, into a report that has its notes and sources.
func (l *Log) AddTo(r *report.Report) {
	suspects := suspects{blind: true}
	if l.statements > 0 {
		suspects = l.suspects()
	}
	r.Queries, r.Statements = l.queries.listed(func(q *query) bool { return l.isUncached(q, &suspects) }), l.statements
	if !l.present {
		return
	}
	r.Log = report.LogStatus{Read: true, Partial: l.isPartial(), SkewSeconds: l.skew.offset.Seconds()}
	for i := range r.Queries {
		q := &r.Queries[i]
		if q.SpanSeconds = l.span.Seconds(); q.Ranked() && l.Alone() {
			r.OriginLoads += q.Count
		}
	}
	l.timePatterns(r.Patterns)
	if r.Log.Partial {
		r.Notes = append(r.Notes, report.Note{Text: "The query log is partial: it lacks loads that the cache shows. It may hold only slow or " +
			"sampled statements, or only the primary's. It adds evidence, and clears no miss."})
	}
	if l.model.IDsUnmatchable() {
		r.Notes = append(r.Notes, report.Note{Text: "The ids in some keys cannot be matched with the query log's literals, so those queries are " +
			"linked by timing alone. Give the same --kafka.secret-file to every drover that reads this cache or its log."})
	}
	if l.echoed {
		r.Sources = slices.DeleteFunc(r.Sources, func(s report.Source) bool { return s.Log })
		return
	}
	for name, s := range l.model.Sources.All {
		if s.Log && s.Remedy != "" {
			r.Notes = append(r.Notes, report.Note{Text: name + ": " + s.Remedy})
		}
	}
}

// timePatterns gives a pattern the time of its queries, if the log has half of its loads or more.
func (l *Log) timePatterns(patterns []report.PatternStats) {
	linked := map[string][]*query{}
	for _, q := range l.queries.byHash {
		if q.loads != nil && q.spent > 0 {
			linked[q.loads.Name] = append(linked[q.loads.Name], q)
		}
	}
	for i := range patterns {
		p, logged, spent := &patterns[i], uint64(0), time.Duration(0)
		for _, q := range linked[p.Pattern] {
			runs := min(q.executions, max(q.tried, p.Total.OriginLoads)) // a log may cover more time than the cache's traffic
			logged, spent = logged+runs, spent+time.Duration(q.lately()*float64(q.spent)*float64(runs)/float64(q.executions))
		}
		if loads := p.Total.OriginLoads; p.OriginLoads > 0 && 2*logged >= loads {
			p.OriginSeconds, p.Logged = spent.Seconds()/float64(min(logged, loads))*float64(p.OriginLoads), true
		}
	}
}

// Alone reports whether a log is read, and nothing of Redis.
func (l *Log) Alone() bool { return l.present && l.model.Sources.OnlyLogs() }

// LacksRowCounts reports whether its statements do not say how many rows they found.
func (l *Log) LacksRowCounts() bool { return !l.countsRows && l.statements > 0 }

// LacksConnections reports whether statements have come, and none has named its connection.
func (l *Log) LacksConnections() bool { return !l.namesConns && l.statements > 0 }
