package sqlmatch

import (
	"math/bits"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// A cache inside the application never shows in Redis. When one of its entries expires, the
// database gets the same statement with the same arguments from many connections at once, and then
// no more. Polling is told from that by going on.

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

type runTable struct {
	slots   *[runSlots]queryRun
	surging []*queryRun
}

func (l *Log) watchRuns(s *statement, q *query) {
	t := &l.runs
	if s.args == 0 || q.Hash == 0 {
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
		*r = queryRun{hash: hash, since: s.at, bare: s.literals[0] == 0}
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
		r.first, r.count, r.ofCache, r.conns, r.spent = s.at, 0, 0, 0, 0
	}
	weight := uint64(s.weight)
	r.count, r.spent, r.conns = r.count+weight, r.spent+s.duration*time.Duration(weight), r.conns|1<<(s.conn*goldenRatio>>connectionShift)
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
	if r.count = 0; q == nil || 2*r.ofCache >= count || l.isAttributed(q, r.first) {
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
	in := l.newIncident(report.Stampede, q, r.hash, r.first)
	in.DistinctKeys, in.Connections = 1, bits.OnesCount64(r.conns)
	in.DatabaseLoads, in.DatabaseSeconds, in.LoadSeconds = count, r.spent.Seconds(), r.spent.Seconds()/float64(count)
	l.incidents.AddLoads(in, in.Began, count)
	l.incidents.Open(in)
	l.incidents.End(in, r.last.Add(-l.skew.offset))
}
