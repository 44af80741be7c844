package sqlmatch

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/normal"
	"github.com/drover/drover/report"
	"github.com/drover/drover/sketch"
)

const (
	// So that a rate near the threshold does not flap, a flow ends only below a quarter of it.
	ebbShare = 4
	// A flow that begins within startPlay of the log was there before it.
	startPlay = 1500 * time.Millisecond
)

// emptyLookups follows the lookups of one query that return no row, in a log that counts rows. Its times are the log's.
type emptyLookups struct {
	counts, micros eventtime.Series
	// first is when they began after their latest pause.
	first, last Time
	distinct    sketch.Distinct
	// level is their normal, and found that of the query's other executions. Both have been learned up to learnedTo.
	level, found normal.Level
	learnedTo    Time
	// scanEnd is when the last scan was over.
	scanEnd        Time
	standing, scan *flow
}

// flow is the empty lookups above some rate, from some time on.
type flow struct {
	incident *incident.Incident
	above    float64
	// seen is all the lookups from from to countedTo, and loads the part of them that is its own.
	from, countedTo, lastSign Time
	seen                      cost
	loads                     uint64
	bill                      bill
	// covered is true once an incident in the cache counts the same lookups.
	open, covered bool
}

func (l *Log) watchEmptyLookups(s *statement, q *query) {
	if s.rows != 0 || q.Kind != collector.QueryLookup || s.literals == 0 || s.ofCache {
		return
	}
	e, weight := &q.empty, uint64(s.weight)
	if e.first == 0 {
		if len(l.queries.scanned) == maxQueries {
			return
		}
		l.queries.scanned = append(l.queries.scanned, q)
		e.learnedTo = eventtime.Floor(s.at, step).Add(time.Second) // the log may hold only a part of its first second
		if calm := s.at.Sub(l.watchedSince()); calm > startPlay {
			e.level, e.learnedTo = normal.Since(0, calm), eventtime.Floor(s.at, step)
		}
	}
	if s.at.Sub(e.last) > time.Second+s.slack() {
		if e.first = s.at; e.scan == nil && e.standing == nil {
			e.distinct.Reset()
		}
	}
	e.counts.Add(s.at, weight)
	e.micros.Add(s.at, weight*uint64(s.duration.Microseconds()))
	e.distinct.Add(s.args)
	e.last = max(e.last, s.at)
}

// watchedSince returns the time, by the log's clock, from which a statement would have been seen.
func (l *Log) watchedSince() Time {
	if l.model.Since == 0 {
		return l.runs.since
	}
	return min(l.runs.since, l.model.Since.Add(l.skew.offset))
}

func (l *Log) reviewEmptyLookups(logTime Time) {
	l.queries.scanned = slices.DeleteFunc(l.queries.scanned, func(q *query) bool {
		e, to := &q.empty, eventtime.Floor(logTime, step)
		if l.model.Ending {
			to = eventtime.Floor(e.last, step).Add(step)
		}
		if e.scan == nil {
			l.lookForScan(q, to)
		}
		l.learnLevel(q, to)
		if e.standing != nil && !l.follow(q, e.standing, to) {
			e.standing = nil
		}
		if e.scan != nil && !l.follow(q, e.scan, to) {
			e.scan, e.scanEnd = nil, to
		}
		over := e.scan == nil && e.standing == nil && (to.Sub(e.last) > normal.Linger || l.model.Ending)
		if over {
			*e = emptyLookups{}
		}
		return over
	})
}

// learnLevel takes in the seconds that can no longer turn out to be a scan's, and opens what is standing.
func (l *Log) learnLevel(q *query, to Time) {
	e, thresholds := &q.empty, &l.model.Config.Thresholds
	if e.scan != nil && to.Sub(e.scan.from) < normal.Settled {
		e.learnedTo = to
		return
	}
	start := e.first
	if e.scan != nil {
		e.level, start = normal.Since(eventtime.Rate(&e.counts, to.Add(-lateSpan), to, step), normal.Linger), to
	}
	wait := thresholds.ScanFor
	if l.model.Ending && !e.level.Known() && to.Sub(e.first) >= wait-time.Second { // a short log has nothing more to tell
		wait = 0
	}
	for e.learnedTo = max(e.learnedTo, to.Add(-normal.Linger)); to.Sub(e.learnedTo) >= wait+time.Second; {
		e.learnedTo = e.learnedTo.Add(time.Second)
		empty := float64(eventtime.LastSecond(&e.counts, e.learnedTo))
		e.level.Learn(empty, e.standing != nil)
		e.found.Learn(max(float64(eventtime.LastSecond(&q.recent, e.learnedTo))-empty, 0), true)
	}
	if e.standing == nil && e.level.Rate() >= thresholds.ScanRate && to.Sub(e.last) <= 2*time.Second && l.asksForManyIDs(e) {
		if start < to.Add(-lateSpan) { // it has grown slowly
			start = to
		}
		e.standing = l.newFlow(q, start, 0)
		e.standing.incident.Standing = true
	}
}

// asksForManyIDs tells lookups from polling for work, which also finds nothing, but asks the same each time.
func (l *Log) asksForManyIDs(e *emptyLookups) bool {
	thresholds := &l.model.Config.Thresholds
	return float64(e.distinct.Count()) >= thresholds.ScanRate*thresholds.ScanFor.Seconds()/2
}

func (l *Log) lookForScan(q *query, to Time) {
	e, rate, span := &q.empty, l.model.Config.Thresholds.ScanRate, l.model.Config.Thresholds.ScanFor
	from, usual := to.Add(-span), e.level.Rate()
	now := eventtime.Rate(&e.counts, from, to, step)
	if !e.level.Known() || from < e.scanEnd || now < rate {
		return
	}
	if e.found.Rate() >= 1 { // their share of a traffic that has grown is no scan
		usual *= max((eventtime.Rate(&q.recent, from, to, step)-now)/e.found.Rate(), 1)
	}
	if now-usual < max(rate/2, e.level.Margin(span)) {
		return
	}
	// The rise goes back as far as each second has half of it.
	start, half := to, usual+(now-usual)/2
	for start > max(e.scanEnd, to.Add(-lateSpan)) && float64(eventtime.LastSecond(&e.counts, start)) >= min(half, usual+max(rate, usual)/2) {
		start = start.Add(-step)
	}
	start = max(e.counts.Onset(start.Add(-time.Second), to, uint64(half*step.Seconds())+1), e.first, e.scanEnd)
	if min(to, e.last).Sub(start) >= span-time.Second && l.asksForManyIDs(e) {
		e.scan = l.newFlow(q, start, usual)
	}
}

func (l *Log) newFlow(q *query, start Time, above float64) *flow {
	from := eventtime.Floor(start, step)
	return &flow{incident: l.newIncident(report.Penetration, q, q.Hash, start), above: above, from: from, countedTo: from, lastSign: start}
}

// follow counts a flow's lookups, opens and ends its incident, and reports whether it goes on.
func (l *Log) follow(q *query, f *flow, to Time) bool {
	e, in, thresholds := &q.empty, f.incident, &l.model.Config.Thresholds
	f.covered = f.covered || l.isAttributed(q, max(f.lastSign, f.from), func(a *attribution) bool { return a.mayCount(in) })
	for f.countedTo = max(f.countedTo, to.Add(-normal.Linger)); f.countedTo < to; f.countedTo = f.countedTo.Add(step) {
		at, end := f.countedTo, f.countedTo.Add(step)
		f.seen.loads += e.counts.Sum(at, end)
		f.seen.spent += time.Duration(e.micros.Sum(at, end)) * time.Microsecond
		own := f.seen.loads - min(uint64(f.above*end.Sub(f.from).Seconds()), f.seen.loads)
		if own <= f.loads || float64(eventtime.LastSecond(&e.counts, end)) < f.above+max(thresholds.ScanRate, f.above)/ebbShare && at > f.from.Add(time.Second) {
			continue
		}
		if !f.covered {
			l.incidents.AddLoads(in, at.Add(-l.skew.offset), own-f.loads)
		}
		f.loads, f.lastSign = own, min(end, e.last)
	}
	patience := thresholds.ScanFor
	if in.Standing {
		patience = normal.Linger
	}
	goesOn := to.Sub(f.lastSign) < patience && !l.model.Ending && (in.Standing || to.Sub(f.from) < normal.Settled)
	if !f.open || !goesOn || eventtime.IsWhole(to, time.Second) {
		in.DistinctKeys = min(e.distinct.Count(), f.loads)
	}
	l.charge(in, &f.bill, cost{f.loads, time.Duration(float64(f.seen.spent) * float64(f.loads) / float64(max(f.seen.loads, 1)))})
	if !f.open && !f.covered && (!goesOn || to.Sub(f.from) >= thresholds.ScanFor+sameIncident || !l.cacheSeesScan(to)) {
		f.open = true
		l.incidents.Open(in)
		l.charge(in, &f.bill, f.bill.own) // it may have become a part
	}
	if f.open && !goesOn {
		l.incidents.End(in, f.lastSign.Add(-l.skew.offset))
	}
	return goesOn
}

// mayCount reports whether an incident in the cache may count the same lookups as one in the log, though no id shows it.
func (a *attribution) mayCount(twin *incident.Incident) bool {
	in := a.incident
	together := in.Standing == twin.Standing && (in.Standing || in.Began.Sub(twin.Began).Abs() <= sameIncident)
	return together && (in.Kind == report.Penetration && !a.byID || in.Kind == report.Avalanche)
}

// cacheSeesScan reports whether a pattern has lately had enough absent ids that it may be about to have an incident.
func (l *Log) cacheSeesScan(logTime Time) bool {
	to := logTime.Add(-l.skew.offset)
	for _, keyspace := range l.keyspaces() {
		for p := range keyspace.model.Patterns() {
			if eventtime.Rate(&p.History.Absent, to.Add(-p.Thresholds.ScanFor), to, step) >= p.Thresholds.ScanRate/2 {
				return true
			}
		}
	}
	return false
}
