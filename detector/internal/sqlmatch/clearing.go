package sqlmatch

import (
	"math"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
)

// The log clears a miss only if it has no statement that could be its load. That no statement holds the key's id is not enough: the
// key may spell the id in another way. So the statements that answer no known miss, the strays, must be too few as well.

const (
	// Unfilled misses are seen to reach the database from leastLogged, and loggedShare of them. logMemory is how much
	// of those counts stays with each further miss.
	leastLogged, loggedShare, logMemory = 10, 0.7, 0.97
	// longestWait is how far behind a log may be for misses to wait for it.
	longestWait = 3500 * time.Millisecond
	// A rate that has always been there is put down to the misses if it is within a quarter of theirs.
	resemblance = 4
)

func (k *link) mostUnfilled(n float64) bool { return n >= leastLogged && n >= loggedShare*k.unfilled }

// ProvesLoads reports whether a pattern's misses that go unfilled are seen to reach the database.
func (l *Log) ProvesLoads(p *model.Pattern) bool {
	k := l.links.Of(p)
	return k.mostUnfilled(k.empty)
}

// countStrays counts the literals of a read that are the ids of no known miss, less those that the query always has to spare.
func (l *Log) countStrays(s *statement, q *query, matches []match) {
	spare, previous := s.literals, uint64(0)
	for _, m := range matches {
		if m.id != previous && spare > 0 && (m.filled || m.literal) {
			spare, previous = spare-1, m.id
		}
	}
	if q.tried == 1 || spare < q.spareLiterals {
		q.spareLiterals = spare
	}
	strays := spare - q.spareLiterals
	if previous == 0 {
		strays = max(strays, 1)
	}
	q.strays.Add(s.at, uint64(strays))
}

// strays reports whether the log's latest second has enough strays to be the loads of a pattern's unfilled misses.
func (l *Log) strays(p *model.Pattern, k *link) bool {
	to := eventtime.Floor(l.judgedTo(), step)
	if to == k.straysAt {
		return k.straying
	}
	unfilledBy := func(t Time) float64 {
		return max(float64(eventtime.LastSecond(&p.History.Misses, t))-float64(eventtime.LastSecond(&p.History.Fills, t)), 0)
	}
	unfilled := max(unfilledBy(to), 1)
	// What is usual for a query is taken from the second with the fewest such misses, if that had half as many.
	calm, fewest := Time(0), unfilled/2
	for t := to.Add(-model.UsualSpan); t < to; t = t.Add(time.Second) {
		if n := unfilledBy(t); t.Add(-time.Second+step) > l.model.Since && n <= fewest {
			calm, fewest = t, n
		}
	}
	k.straysAt, k.straying = to, false
	for _, q := range l.queries.byHash {
		now, usual := float64(eventtime.LastSecond(&q.strays, to.Add(l.skew.offset))), 0.0
		if calm != 0 && now > 0 {
			usual = float64(eventtime.LastSecond(&q.strays, calm.Add(l.skew.offset)))
		}
		switch {
		case q.loads == p:
			k.straying = now >= usual+2*math.Sqrt(usual)+min(unfilled, p.Thresholds.ScanRate)/2
		case calm != 0:
			k.straying = now >= 2*usual+unfilled/2
		default:
			k.straying = resemblance*math.Abs(now-unfilled) <= unfilled
		}
		if k.straying {
			break
		}
	}
	return k.straying
}

// readOf returns what the log shows of a read of a miss's id since the miss.
func (l *Log) readOf(miss *model.Lookup) *readID {
	if r := l.ids.knownRead(miss.Literal); r != nil && r.last >= miss.At.Add(l.skew.offset-clockPlay-l.skew.doubt()) {
		return r
	}
	return nil
}

// mayClear reports whether the log is one that could clear a pattern's misses, and they are not seen to reach the database.
func (l *Log) mayClear(p *model.Pattern, k *link) bool {
	return k.whole && !k.mostUnfilled(k.asked) && !l.sampled() && l.model.Now.Sub(l.judgedTo()) <= longestWait && !l.strays(p, k) &&
		!l.model.Sources.Any(func(s *collector.SourceState) bool { return s.Log && !s.Up })
}

// Awaits reports whether a miss should wait a little for a log that could clear it.
func (l *Log) Awaits(miss *model.Lookup) bool {
	return !l.model.Ending && l.judgedTo() < miss.At.Add(2*step) && l.readOf(miss) == nil && l.mayClear(miss.Pattern, l.links.Of(miss.Pattern))
}

// Clears reports whether a miss that was never filled is known not to have reached the
// database. A log that lacks some of the pattern's loads adds evidence, and never removes any.
func (l *Log) Clears(miss *model.Lookup) bool {
	if !l.logHas(miss.At) {
		return false
	}
	p, k, r := miss.Pattern, l.links.Of(miss.Pattern), l.readOf(miss)
	k.unfilled, k.asked, k.empty = k.unfilled*logMemory+1, k.asked*logMemory, k.empty*logMemory
	if r == nil {
		return l.mayClear(p, k)
	}
	k.asked++
	inTime := r.first <= miss.At.Add(l.skew.offset+p.FillTimeout()+l.skew.doubt())
	if q := l.queries.Get(r.query); q != nil && inTime && !r.foundRows && (q.loads == nil || q.loads == p || !q.loads.IsCache()) {
		k.empty++
	}
	return false
}
