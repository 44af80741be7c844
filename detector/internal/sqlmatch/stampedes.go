package sqlmatch

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// A cache inside the application never shows in Redis. When one of its entries expires, the
// database gets the same statement with the same arguments from many connections at once, and then
// no more. Polling is told from that by going on. A query that is run for each request is told by having run just before, or by
// rising with the rest of the traffic.

const (
	runSlots  = 1 << 13
	maxSurges = 256
	// A surge must reach the threshold within surgeOnset, and be followed by surgeCalm of quiet.
	surgeOnset, surgeCalm = 1500 * time.Millisecond, 1500 * time.Millisecond
	longestSurge          = 10 * time.Second
	fewestConnections     = 4
	// Quick statements that come back within pollingPeriod, from the same connections, are polling.
	quickStatement, pollingPeriod = 20 * time.Millisecond, 6 * time.Second
	// surgeFactor is how many times its usual rate a statement must be run.
	surgeFactor = 8
	// A pause of runGap ends a run that is no surge. An execution after strayGaps mean gaps is no part of a surge.
	runGap, strayGaps = 500 * time.Millisecond, 20
	// lateSpan is how far back a statement's own executions, and the traffic's usual rate, are taken from.
	lateSpan = 10 * time.Second
	// Traffic has risen at trafficRise times its usual rate.
	trafficRise = 1.5
	// Two counts of loads that are within a quarter of each other are of the same requests.
	sameCount = 4
	// A run of more than fewRepeats keeps its slot.
	fewRepeats = 2
	// These choose one of 64 bits for a connection.
	goldenRatio, connectionShift = 0x9e3779b1, 26
)

// queryRun follows one query with one set of arguments.
type queryRun struct {
	hash uint64
	// since is when it was first seen, and outside counts its executions that were in no stampede.
	since   Time
	outside uint64
	// lately is the same, but halves with every half of lateSpan.
	lately float64
	// The current run.
	first, last    Time
	count, ofCache uint64
	conns          uint64 // a Bloom filter
	spent          time.Duration
	query          model.Handle[query]
	surging        bool
	// bare is true when it has no literal, as is usual for the statements that set up a connection.
	bare bool
	// before is its last surge.
	before struct {
		first        Time
		count, conns uint64
	}
	// steady is true while it goes on at a rate that is no surge, because it has lasted.
	steady bool
}

type reportedRun struct {
	queryRun
	incident *incident.Incident
}

type runTable struct {
	slots   *[runSlots]queryRun
	surging []*queryRun
	// reported is the latest stampede.
	reported reportedRun
	// traffic counts the reads but for those in sudden runs, from since on.
	traffic eventtime.Series
	since   Time
}

func (l *Log) watchRuns(s *statement, q *query) {
	t := &l.runs
	if t.since = cmp.Or(t.since, s.at); s.args == 0 || q.Hash == 0 {
		t.traffic.Add(s.at, uint64(s.weight))
		return
	}
	if t.slots == nil {
		t.slots = new([runSlots]queryRun)
	}
	hash := s.args ^ q.Hash
	r := &t.slots[hash%runSlots]
	if r.hash != hash {
		if r.surging || s.at.Sub(r.last) < surgeOnset && r.count > fewRepeats {
			return
		}
		*r = queryRun{hash: hash, since: s.at, bare: s.literals == 0}
	}
	r.query = q.id // it may have left the table and come back
	if r.surging && l.surgeIsOver(r, s.at) {
		l.endSurge(r)
	}
	if s.at.Sub(r.last) > surgeCalm+s.slack() {
		r.steady = false
	}
	if !r.surging && (r.count == 0 || s.at.Sub(r.first) > surgeOnset || s.at.Sub(r.last) > runGap+s.slack()) {
		r.outside += r.count
		r.lately = (r.lately + float64(r.count)) * math.Exp2(-2*max(s.at.Sub(r.last), s.at.Sub(r.first)/2, 0).Seconds()/lateSpan.Seconds())
		r.first, r.count, r.ofCache, r.conns, r.spent = s.at, 0, 0, 0, 0
	}
	weight := uint64(s.weight)
	r.count, r.spent, r.conns = r.count+weight, r.spent+s.duration*time.Duration(weight), r.conns|1<<(s.conn*goldenRatio>>connectionShift)
	if r.count <= fewRepeats*weight || r.lately > fewRepeats {
		t.traffic.Add(s.at, weight)
	}
	if s.ofCache {
		r.ofCache += weight
	}
	// The odd execution at the usual rate does not keep a surge alive.
	if !r.surging || r.outside == 0 || s.at.Sub(r.last) <= max(strayGaps*r.last.Sub(r.first)/time.Duration(r.count), step)+s.slack() {
		r.last = max(r.last, s.at)
	}
	if r.count < uint64(l.model.Config.Thresholds.StampedeLoads) {
		return
	}
	usual := float64(r.outside) / max(r.first.Sub(r.since), time.Second).Seconds()
	if !r.surging && !r.steady && len(t.surging) < maxSurges && bits.OnesCount64(r.conns) >= fewestConnections &&
		float64(r.count) >= float64(l.model.Config.Thresholds.StampedeLoads)+surgeFactor*usual*max(r.last.Sub(r.first), step).Seconds() {
		r.surging, t.surging = true, append(t.surging, r)
	}
}

func (l *Log) surgeIsOver(r *queryRun, logTime Time) bool {
	return logTime.Sub(r.last) > surgeCalm || r.last.Sub(r.first) > longestSurge
}

func (l *Log) reviewRuns(logTime Time) {
	for _, r := range slices.Clone(l.runs.surging) {
		if l.surgeIsOver(r, logTime) || l.model.Ending {
			l.endSurge(r)
		}
	}
}

// followsTraffic reports whether a surge is that of a statement which no cache covers.
func (l *Log) followsTraffic(r *queryRun, each time.Duration) bool {
	t, count := &l.runs, float64(r.count)
	if each > 0 && r.last.Sub(r.first) > surgeOnset+2*each+l.slack() || 2*r.lately >= count {
		return true
	}
	rose := func(counts eventtime.Counts, since Time, ahead time.Duration) bool {
		from, to := eventtime.Floor(r.first.Add(-ahead), step), eventtime.Floor(r.last.Add(max(step, l.slack())-ahead), step)
		n, usual := float64(counts.Sum(from, to)), eventtime.Rate(counts, max(from.Add(-lateSpan), since), from, step)*to.Sub(from).Seconds()
		return from.Sub(since) >= time.Second && n >= trafficRise*usual && n >= usual+count
	}
	return rose(&t.traffic, t.since, 0) || rose(&l.model.History.Reads, l.model.Since, l.skew.offset)
}

func (l *Log) endSurge(r *queryRun) {
	l.runs.surging = slices.DeleteFunc(l.runs.surging, func(other *queryRun) bool { return other == r })
	lasted := r.last.Sub(r.first)
	// Where the log ends with the surge, only its brevity can tell it from polling.
	cutOff := l.latest.Sub(r.last) < runGap && l.model.Ending
	r.surging, r.steady = false, lasted > longestSurge || cutOff && lasted > surgeOnset
	if r.steady {
		return
	}
	count, q := r.count, l.queries.Get(r.query)
	// The loads of a stampede all begin before the first has ended.
	each := r.spent / time.Duration(max(count, 1))
	overlap := each >= quickStatement && lasted <= 2*each+l.slack()
	if !overlap && l.followsTraffic(r, each) {
		r.outside, r.lately, r.count = r.outside+count, r.lately+float64(count), 0
		return
	}
	if r.count = 0; q == nil || 2*r.ofCache >= count || l.isAttributed(q, r.first, func(a *attribution) bool {
		// A load may run several queries, and the cache's incident names only one.
		in := a.incident
		if in.Kind == report.Stampede {
			return max(count, in.SeenLoads()) <= min(count, in.SeenLoads())+count/sameCount
		}
		return in.Kind == report.Avalanche || !overlap && in.Kind == report.SynchronizedExpiry
	}) {
		return
	}
	before := r.before
	r.before.first, r.before.count, r.before.conns = r.first, count, r.conns
	if r.spent < time.Duration(count)*quickStatement {
		if r.bare {
			return
		}
		if before.count == count && before.conns == r.conns && r.first.Sub(before.first) <= pollingPeriod {
			l.incidents.Withdraw(func(in *report.Incident) bool {
				return in.ID == l.incidents.ID(report.Stampede, r.hash, before.first.Add(-l.skew.offset))
			})
			return
		}
	}
	l.reportSurge(r, q, count)
}

func (l *Log) reportSurge(r *queryRun, q *query, count uint64) {
	// The same requests may go on to run other statements. They are one stampede, named after the one that took most time.
	if last := &l.runs.reported; last.incident != nil && last.hash != r.hash && last.conns == r.conns && last.count == count &&
		r.first.Sub(last.last).Abs() <= sameIncident {
		in := last.incident
		if r.spent > last.spent {
			in.Query, last.spent = q.Text, r.spent
		}
		in.DatabaseSeconds += r.spent.Seconds()
		in.LoadSeconds, last.last = in.DatabaseSeconds/float64(count), r.last
		l.incidents.Amend(in)
		return
	}
	in := l.newIncident(report.Stampede, q, r.hash, r.first)
	l.runs.reported = reportedRun{*r, in}
	l.runs.reported.count = count
	in.DistinctKeys, in.Connections = 1, bits.OnesCount64(r.conns)
	in.DatabaseLoads, in.DatabaseSeconds, in.LoadSeconds = count, r.spent.Seconds(), r.spent.Seconds()/float64(count)
	l.incidents.AddLoads(in, in.Began, count)
	l.incidents.Open(in)
	l.incidents.End(in, r.last.Add(-l.skew.offset))
}
