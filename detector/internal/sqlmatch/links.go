package sqlmatch

import (
	"maps"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
)

const (
	// clockPlay is how much earlier than its miss a load may seem to be, by clocks that agree.
	clockPlay     = 300 * time.Millisecond
	maxCandidates = 8
	// Small ids match by chance, so a query is a pattern's only from leastShared ids on, and if it fits by leastFit or eight in ten of its
	// executions share one.
	leastShared, leastFit, mostShared, ofExecutions = 3, 0.25, 8, 10
	// It no longer is once under leastShare of them do. The log can be whole from wholeShare.
	leastShare, wholeShare = 0.15, 0.5
	// Only a whole log may clear a miss. Some statements always go unmatched, so it is whole with wholeOverall of a pattern's fills, and
	// wholeLately of those in recentSpan. That takes fewestFills to tell.
	wholeOverall, wholeLately, recentSpan, fewestFills = 0.8, 0.5, 3 * time.Second, 8
	// Unfilled misses are seen to reach the database from leastLogged, and loggedShare of them. logMemory is how much
	// of those counts stays with each further miss.
	leastLogged, loggedShare, logMemory = 10, 0.7, 0.97
	// longestWait is how long a miss waits for a log that is behind.
	longestWait = 4 * time.Second
	reviewEvery = 500 * time.Millisecond
)

// link is what is known of the query that loads a pattern.
type link struct {
	query *query
	// lookups counts the misses that were indexed, and candidates the statements that shared their ids.
	lookups    uint64
	candidates map[model.Handle[query]]uint64
	// loggedFills counts the filled misses that query answered. whole is true if that is nearly all of
	// them, and judged once there have been enough to tell.
	loggedFills   eventtime.Series
	whole, judged bool
	// unfilled is a moving count of misses with no fill; the logged ones had a statement with their id.
	unfilled, loggedUnfilled float64
}

func (k *link) provesLoads() bool {
	return k.loggedUnfilled >= leastLogged && k.loggedUnfilled >= loggedShare*k.unfilled
}

// ProvesLoads reports whether a pattern's misses that go unfilled are seen to reach the database.
func (l *Log) ProvesLoads(p *model.Pattern) bool { return l.links.Of(p).provesLoads() }

// NoteMiss indexes the ids of a key that has missed.
func (l *Log) NoteMiss(miss model.MissedKey) {
	ix := &l.ids
	if ix.misses == nil {
		ix.misses = new([idSlots]missedID)
	}
	if miss.New {
		l.links.Of(miss.Pattern).lookups++
	}
	for _, id := range miss.IDs {
		m := ix.miss(id)
		if m.id != id || m.key != miss.Hash || miss.At.Sub(m.last) >= time.Second || m.filled && !miss.Filled {
			*m = missedID{id: id, first: miss.At, pattern: miss.Pattern.ID, key: miss.Hash}
		}
		if m.last, m.filled = max(m.last, miss.At), miss.Filled; miss.New {
			m.misses++
		}
		if r := ix.knownRead(id); r != nil {
			l.voteSkew(m, r)
		}
	}
}

func (l *Log) indexStatement(s *statement, q *query, literals []uint64) {
	ix := &l.ids
	if ix.reads == nil {
		ix.reads = new([idSlots]readID)
	}
	q.indexed++
	for i, id := range literals {
		r, m := ix.read(id), ix.knownMiss(id)
		// Reads that earlier misses account for are not part of the next run of reads.
		accounted := r.votes >= r.reads && m != nil && m.votedOn != r.first
		if r.id != id || r.query != s.query || accounted || s.at.Add(s.slack()).Sub(r.last).Abs() > max(s.slack(), clockPlay) {
			*r = readID{id: id, first: s.at, query: s.query, slack: s.slack()}
		}
		r.last, r.foundRows = s.at.Add(s.slack()), s.rows > 0
		r.reads++
		if m != nil {
			l.voteSkew(m, r)
			if i >= keptLiterals {
				s.literals[keptLiterals-1] = id
			}
		}
	}
}

// matchStatement returns the miss that s answered, if they share an id, and learns from that.
func (l *Log) matchStatement(s *statement, q *query) *missedID {
	m, p := l.missOf(s)
	if m == nil {
		s.ofCache = q.loads != nil
		return nil
	}
	s.ofCache = true
	k := l.links.Of(p)
	if k.candidates == nil {
		k.candidates = map[model.Handle[query]]uint64{}
	}
	if _, known := k.candidates[q.id]; !known && len(k.candidates) == maxCandidates {
		for other := range k.candidates {
			k.candidates[other]--
		}
		maps.DeleteFunc(k.candidates, func(_ model.Handle[query], n uint64) bool { return n == 0 })
		return m
	}
	if m.answeredBy == q.id && m.misses == 1 {
		return m
	}
	if m.answeredBy != q.id && m.filled && q == k.query {
		k.loggedFills.Add(m.first, 1)
	}
	m.answeredBy = q.id
	k.candidates[q.id]++
	// Small ids match by chance. The true query shares many of both the misses and its own executions.
	fit := func(q *query) float64 {
		shared := float64(k.candidates[q.id])
		return min(shared/float64(k.lookups), 1) * min(shared/float64(q.judged), 1)
	}
	sure := k.candidates[q.id] >= leastShared && (fit(q) >= leastFit || ofExecutions*k.candidates[q.id] >= mostShared*q.judged)
	if sure && p.StatedQuery == "" && q != k.query && (k.query == nil || fit(q) > fit(k.query)) {
		l.linkTo(p, q)
		if k.loggedFills = (eventtime.Series{}); m.filled {
			k.loggedFills.Add(m.first, min(k.candidates[q.id], p.Fills()))
		}
	}
	return m
}

func (l *Log) linkTo(p *model.Pattern, q *query) {
	l.Forget(p)
	l.links.Of(p).query, q.loads = q, p
}

// Forget parts a pattern from its query.
func (l *Log) Forget(p *model.Pattern) {
	k := l.links.Of(p)
	if q := k.query; q != nil && q.loads == p {
		q.loads = nil
	}
	k.query = nil
}

func (l *Log) applyStatedLinks(q *query) {
	for _, p := range l.model.NamedPatterns() {
		if p.StatedQuery != "" && l.links.Of(p).query == nil && strings.Contains(bareSQL(q.Text), bareSQL(p.StatedQuery)) {
			l.linkTo(p, q)
		}
	}
}

// missOf returns the miss, and its pattern, that shares an id with s and came at the right time.
func (l *Log) missOf(s *statement) (*missedID, *model.Pattern) {
	at := s.at.Add(-l.skew.offset)
	for _, id := range s.literals {
		m := l.ids.knownMiss(id)
		if m == nil || at < m.first.Add(-clockPlay-s.slack()-l.skew.doubt()) {
			continue
		}
		if p := l.model.Pattern(m.pattern); p != nil && at <= m.last.Add(p.FillTimeout()+l.skew.doubt()) {
			return m, p
		}
	}
	return nil, nil
}

// readAfter returns what the log shows of a read of id that followed a miss at the given time.
func (l *Log) readAfter(id uint64, missed Time, within time.Duration) *readID {
	r, at := l.ids.knownRead(id), missed.Add(l.skew.offset)
	if r == nil || r.last < at.Add(-clockPlay-l.skew.doubt()) || r.first > at.Add(within+l.skew.doubt()) {
		return nil
	}
	return r
}

// logHas reports whether the log is likely to be complete up to what a miss at the given time caused.
func (l *Log) logHas(missed Time) bool {
	return l.logTime() >= missed.Add(l.skew.offset+step) || l.model.Ending
}

// ReviewPattern learns whether the log holds the loads of a pattern. A recent lack outweighs the past.
func (l *Log) ReviewPattern(p *model.Pattern, at Time) {
	if !l.present || !l.model.Every(reviewEvery, at) {
		return
	}
	k, took := l.links.Of(p), p.LoadTime()
	to := min(l.logTime().Add(-l.skew.offset), l.model.Now.Add(-logDelay)).Add(-p.FillTimeout())
	// A query that mostly runs with no miss before it may share ids by chance, and proves nothing.
	share := 0.0
	if q := k.query; q != nil {
		share = float64(k.candidates[q.id]) / float64(max(q.judged, 1))
		if p.StatedQuery == "" && k.candidates[q.id] > 0 && share < leastShare {
			k.query, q.loads = nil, nil
		}
	}
	for _, c := range [...]struct {
		span  time.Duration
		share float64
	}{{model.UsualSpan, wholeOverall}, {recentSpan, wholeLately}} {
		from := to.Add(-c.span)
		if fills := p.History.FirstFills.Sum(from.Add(took), to.Add(took)); fills >= fewestFills {
			k.judged = true
			if k.whole = float64(k.loggedFills.Sum(from.Add(-step), to.Add(step))) >= c.share*float64(fills) && share >= wholeShare; !k.whole {
				return
			}
		}
	}
}

// Awaits reports whether a miss should wait a little for a log that is behind, and could clear it.
func (l *Log) Awaits(miss *model.Lookup) bool {
	k := l.links.Of(miss.Pattern)
	mayClear := k.whole || k.query != nil && !k.judged
	return mayClear && !k.provesLoads() && (!l.logHas(miss.At) || !k.judged) && l.model.Now.Sub(miss.At) < longestWait && !l.model.Ending &&
		l.readAfter(miss.Literal, miss.At, miss.Pattern.FillTimeout()) == nil
}

// Clears reports whether a miss that was never filled is known not to have reached the
// database. A log that lacks some of the pattern's loads adds evidence, and never removes any.
func (l *Log) Clears(miss *model.Lookup) bool {
	if !l.logHas(miss.At) {
		return false
	}
	k := l.links.Of(miss.Pattern)
	k.unfilled, k.loggedUnfilled = k.unfilled*logMemory+1, k.loggedUnfilled*logMemory
	r := l.readAfter(miss.Literal, miss.At, miss.Pattern.FillTimeout())
	if r == nil {
		return k.whole && !k.provesLoads() && !l.sampled() && !l.model.Sources.Any(func(s *collector.SourceState) bool { return s.Log && !s.Up })
	}
	if q := l.queries.Get(r.query); q != nil && !r.foundRows && (q.loads == nil || q.loads == miss.Pattern || !q.loads.IsCache()) {
		k.loggedUnfilled++
	}
	return false
}
