package detector

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/sketch"
)

// emptyLookups follows the lookups of one query that return no row, in a log that counts rows.
type emptyLookups struct {
	counts      series
	first, last instant
	total       uint64
	spent       time.Duration
	distinct    sketch.Distinct
	incident    *incident
}

func (d *Detector) watchEmptyLookups(s *statement, q *query) {
	if s.rows != 0 || q.Kind != collector.QueryLookup || s.literals[0] == 0 || s.ofCache {
		return
	}
	e, weight := &q.empty, uint64(s.weight)
	if e.first == 0 {
		if len(d.log.queries.scanned) == maxQueries {
			return
		}
		e.first = s.at
		d.log.queries.scanned = append(d.log.queries.scanned, q)
	}
	e.counts.Add(s.at, weight)
	e.distinct.Add(s.args)
	e.last, e.total, e.spent = max(e.last, s.at), e.total+weight, e.spent+s.duration*time.Duration(weight)
	if e.incident != nil {
		d.addLoads(e.incident, s.at, weight)
	}
}

func (d *Detector) reviewEmptyLookups(logTime instant) {
	t, thresholds := &d.log.queries, &d.config.Thresholds
	t.scanned = slices.DeleteFunc(t.scanned, func(q *query) bool {
		e, to := &q.empty, logTime
		if d.ending {
			to = e.last.Add(step)
		}
		span := thresholds.ScanFor
		rate := float64(e.counts.Sum(to.Add(-span), to)) / span.Seconds()
		lately := float64(e.counts.Sum(to.Add(-2*time.Second), to.Add(time.Second))) / 2
		// Polling for work also finds nothing, but asks the same each time.
		if e.incident == nil && rate >= thresholds.ScanRate && e.last.Sub(e.first) >= span-time.Second &&
			float64(e.distinct.Count()) >= thresholds.ScanRate*span.Seconds()/2 && !d.claimed(q, e.last) && q.lookupsStandOut(to, span) {
			e.incident = d.newLogIncident(Penetration, q, q.Hash, e.first)
			earlier := e.total
			for at := max(e.first, to.Add(-baselineSpan)); at < to.Add(maxDisorder); at = at.Add(step) {
				earlier -= e.counts.Sum(at, at.Add(step))
				d.addLoads(e.incident, at, e.counts.Sum(at, at.Add(step)))
			}
			e.incident.OriginLoads += earlier
			e.describe()
			d.open(e.incident)
		}
		if e.incident != nil && (to%instant(time.Second) < instant(step) || d.ending) {
			e.describe()
		}
		if e.incident != nil && rate >= thresholds.ScanRate/4 && !d.ending || e.incident == nil && (lately >= thresholds.ScanRate/8 || to.Sub(e.first) < time.Second) && e.keepsUp(to, thresholds) && !d.ending {
			return false
		}
		if e.incident != nil {
			e.describe()
			d.end(e.incident, e.last.Add(-d.log.skew.offset))
		}
		if e.total >= uint64(thresholds.ScanRate/2) {
			q.lastEmptyRun = e.last
		}
		*e = emptyLookups{}
		return true
	})
}

// lookupsStandOut reports whether the latest empty lookups are more than the small, steady share
// that any busy query has. If they are a rise on such a share, the run is cut down to the rise.
func (q *query) lookupsStandOut(to instant, span time.Duration) bool {
	e, from := &q.empty, to.Add(-span)
	empty := e.counts.Sum(from, to)
	if from.Sub(e.first) < span {
		wasRunning := q.recent.Sum(e.first.Add(-baselineSpan), e.first.Add(-span)) > 0
		return 4*empty >= q.recent.Sum(from, to) || wasRunning && e.first.Sub(q.lastEmptyRun) > span
	}
	if empty < 3*e.counts.Sum(from.Add(-span), from) {
		return false
	}
	e.first = e.counts.Onset(from, to, max(e.counts.Peak(from, to, step)/2, 1))
	total := e.counts.Sum(e.first, to.Add(maxDisorder))
	e.total, e.spent = total, time.Duration(float64(e.spent)*float64(total)/float64(e.total))
	return true
}

// keepsUp reports whether the run so far may yet be the start of a scan.
func (e *emptyLookups) keepsUp(to instant, thresholds *Thresholds) bool {
	age := to.Sub(e.first)
	return age < time.Second || float64(e.total) >= thresholds.ScanRate/2*(age-time.Second).Seconds()
}

func (e *emptyLookups) describe() {
	in := e.incident
	in.DistinctKeys, in.DatabaseLoads, in.DatabaseSeconds = min(e.distinct.Count(), e.total), e.total, e.spent.Seconds()
}
