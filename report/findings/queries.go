package findings

import (
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/advice"
	"github.com/drover/drover/report/units"
)

// uncachedQueries returns the reads that no cache covers, and that come again with the same arguments.
func (c *cache) uncachedQueries() (found []report.Finding) {
	var all float64
	for _, q := range c.Queries {
		all += weight(queryCost(&q, q.Count))
	}
	for _, q := range c.Queries {
		if !q.Uncached || !q.Ranked() || q.SpanSeconds < shortestWatch.Seconds() {
			continue
		}
		repeats := max(float64(q.Repeats)-incidentMargin*float64(c.passingRuns(q.Query)), 0)
		cost, saving := queryCost(&q, q.Count), queryCost(&q, uint64(repeats))
		database := worth{bar: c.bar, allLoads: max(all, c.allLoads), minutes: q.SpanSeconds / 60}
		if database.worthLoads(saving, cost.LoadsPerMinute, cost.LoadsPerMinute) {
			found = append(found, report.Finding{
				Kind: report.UncachedQuery, Fix: advice.FixCacheQuery, Query: q.Query, Saving: saving,
				Text: named(q.Query) + " costs the database " + aMinute(cost) + ", and no cache covers it; " + share(repeats, float64(q.Count)) +
					" of its executions repeat a recent one. Caching its result for " + units.Seconds(report.RepeatSpan.Seconds()) +
					" would save " + aMinute(saving) + ", and serves older data.",
			})
		}
	}
	return found
}

// queryCost is what some of a query's executions cost a minute.
func queryCost(q *report.Query, executions uint64) report.Saving {
	perMinute := q.PerMinute(float64(executions))
	return report.Saving{LoadsPerMinute: perMinute, OriginSecondsPerMinute: perMinute * q.Seconds / float64(max(q.Count, 1))}
}

// passingRuns counts the executions of a query in incidents that passed.
func (c *cache) passingRuns(query string) (runs uint64) {
	var incidents []*report.Incident
	for n := range c.Incidents {
		if i := &c.Incidents[n]; i.Query == query && !i.Standing {
			incidents, runs = append(incidents, i), runs+i.OriginLoads
		}
	}
	if runs > 0 && goOn(incidents, c.Report) {
		return 0
	}
	return runs
}
