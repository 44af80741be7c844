package sqlmatch

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
	"github.com/drover/drover/sketch"
)

const (
	// So that a rate near the threshold does not flap, an incident ends only below a quarter of it, and a run that is none yet below an
	// eighth.
	ebbShare, trickleShare = 4, 8
	// Any busy query has some empty lookups. They stand out if they are a quarter of its executions, or riseFactor times what they were.
	emptyShare, riseFactor = 4, 3
)

// emptyLookups follows the lookups of one query that return no row, in a log that counts rows.
type emptyLookups struct {
	counts      eventtime.Series
	first, last Time
	total       uint64
	spent       time.Duration
	distinct    sketch.Distinct
	incident    *incident.Incident
}

func (l *Log) watchEmptyLookups(s *statement, q *query) {
	if s.rows != 0 || q.Kind != collector.QueryLookup || s.literals[0] == 0 || s.ofCache {
		return
	}
	e, weight := &q.empty, uint64(s.weight)
	if e.first == 0 {
		if len(l.queries.scanned) == maxQueries {
			return
		}
		e.first = s.at
		l.queries.scanned = append(l.queries.scanned, q)
	}
	e.counts.Add(s.at, weight)
	e.distinct.Add(s.args)
	e.last, e.total, e.spent = max(e.last, s.at), e.total+weight, e.spent+s.duration*time.Duration(weight)
	if e.incident != nil {
		l.incidents.AddLoads(e.incident, s.at, weight)
	}
}

func (l *Log) reviewEmptyLookups(logTime Time) {
	t, thresholds := &l.queries, &l.model.Config.Thresholds
	t.scanned = slices.DeleteFunc(t.scanned, func(q *query) bool {
		e, to := &q.empty, logTime
		if l.model.Ending {
			to = e.last.Add(step)
		}
		span := thresholds.ScanFor
		rate := float64(e.counts.Sum(to.Add(-span), to)) / span.Seconds()
		lately := float64(e.counts.Sum(to.Add(-2*time.Second), to.Add(time.Second))) / 2
		// Polling for work also finds nothing, but asks the same each time.
		if e.incident == nil && rate >= thresholds.ScanRate && e.last.Sub(e.first) >= span-time.Second &&
			float64(e.distinct.Count()) >= thresholds.ScanRate*span.Seconds()/2 && !l.isAttributed(q, e.last) && q.lookupsStandOut(to, span) {
			e.incident = l.newIncident(report.Penetration, q, q.Hash, e.first)
			l.incidents.CountSteps(e.incident, max(e.first, to.Add(-model.UsualSpan)), to.Add(eventtime.MaxDisorder), e.counts.Sum)
			l.incidents.AddEarlierLoads(e.incident, e.total-e.incident.OriginLoads)
			e.describe()
			l.incidents.Open(e.incident)
		}
		if e.incident != nil && (eventtime.IsWhole(eventtime.Floor(to, step), time.Second) || l.model.Ending) {
			e.describe()
		}
		goesOn := rate >= thresholds.ScanRate/ebbShare
		if e.incident == nil {
			goesOn = (lately >= thresholds.ScanRate/trickleShare || to.Sub(e.first) < time.Second) && e.keepsUp(to, thresholds)
		}
		if goesOn && !l.model.Ending {
			return false
		}
		if e.incident != nil {
			e.describe()
			l.incidents.End(e.incident, e.last.Add(-l.skew.offset))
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
func (q *query) lookupsStandOut(to Time, span time.Duration) bool {
	e, from := &q.empty, to.Add(-span)
	empty := e.counts.Sum(from, to)
	if from.Sub(e.first) < span {
		wasRunning := q.recent.Sum(e.first.Add(-model.UsualSpan), e.first.Add(-span)) > 0
		return emptyShare*empty >= q.recent.Sum(from, to) || wasRunning && e.first.Sub(q.lastEmptyRun) > span
	}
	if empty < riseFactor*e.counts.Sum(from.Add(-span), from) {
		return false
	}
	e.first = e.counts.Onset(from, to, max(e.counts.Peak(from, to, step)/2, 1))
	total := e.counts.Sum(e.first, to.Add(eventtime.MaxDisorder))
	e.total, e.spent = total, time.Duration(float64(e.spent)*float64(total)/float64(e.total))
	return true
}

// keepsUp reports whether the run so far may yet be the start of a scan.
func (e *emptyLookups) keepsUp(to Time, thresholds *model.Thresholds) bool {
	age := to.Sub(e.first)
	return age < time.Second || float64(e.total) >= thresholds.ScanRate/2*(age-time.Second).Seconds()
}

func (e *emptyLookups) describe() {
	in := e.incident
	in.DistinctKeys, in.DatabaseLoads, in.DatabaseSeconds = min(e.distinct.Count(), e.total), e.total, e.spent.Seconds()
}
