package sqlmatch

import (
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/model"
)

const (
	// clockPlay is how much earlier than its miss a load may seem to be, by clocks that agree.
	clockPlay = 300 * time.Millisecond
	// A key that was filled in under a quarter of a statement's time did not wait for it.
	tooQuickShare = 4
	answerBits    = 32
)

// match is a miss that shares an id with a statement, and came at the right time.
type match struct {
	*missedID
	id uint64
}

// NoteMiss indexes the ids of a key that has missed, or has been filled.
func (l *Log) NoteMiss(miss model.MissedKey) {
	k, took := l.links.Of(miss.Pattern), l.model.Now.Sub(miss.At)
	if miss.FilledBy != 0 {
		k.numbered = endsInNumber(miss.Name)
	}
	if miss.FilledBy != 0 && miss.Pattern.MayBeCache() {
		l.timing.add(load{missed: miss.At, filled: l.model.Now, key: miss.Hash, pattern: miss.Pattern.ID, conn: miss.FilledBy})
	}
	for place, id := range miss.IDs {
		m := l.ids.latestMiss(id, miss.Hash)
		if m == nil || miss.At.Sub(m.last) >= time.Second || m.filled && !miss.Filled {
			m = l.ids.addMiss(id)
			*m = missedID{first: miss.At, pattern: miss.Pattern.ID, key: miss.Hash, place: uint8(place)}
			if m.literal = id == l.Literal(miss.Pattern, miss.IDs); place == 0 {
				k.absences++
			}
		}
		if m.last, m.filled = max(m.last, miss.At), miss.Filled; miss.New {
			m.misses++
		}
		if miss.FilledBy != 0 {
			m.tookMicros = uint32(min(took, model.MaxLoadTime).Microseconds())
		}
		if r := l.ids.knownRead(id); r != nil {
			l.voteSkew(m, r)
		}
	}
}

// Literal picks, from the ids of a key, the one that its query is likeliest to hold.
func (l *Log) Literal(p *model.Pattern, ids []uint64) uint64 {
	if len(ids) == 0 {
		return 0
	}
	return ids[min(int(l.links.Of(p).place), len(ids)-1)]
}

func (ix *idIndex) isOfOneKey(m match) bool {
	one := true
	ix.eachMiss(m.id, func(other *missedID) { one = one && other.key == m.key })
	return one
}

func (l *Log) indexStatement(s *statement, q *query, literals []uint64) {
	ix := &l.ids
	ix.keepLiterals(s, literals)
	q.indexed++
	for _, id := range literals {
		r, m := ix.read(id), ix.latestMiss(id, 0)
		// Reads that earlier misses account for are not part of the next run of reads.
		accounted := r.votes >= r.reads && m != nil && m.votedOn != r.first
		if r.id != id || r.query != s.query || accounted || s.at.Add(s.slack()).Sub(r.last).Abs() > max(s.slack(), clockPlay) {
			*r = readID{id: id, first: s.at, query: s.query, slack: s.slack()}
		}
		r.last, r.foundRows = s.at.Add(s.slack()), s.rows > 0
		r.reads++
		if m != nil {
			l.voteSkew(m, r)
		}
	}
}

// matchesOf returns the misses that a statement may have answered. They are valid until the next call.
func (l *Log) matchesOf(s *statement, literals []uint64) []match {
	at, doubt := s.at.Add(-l.skew.offset), l.skew.doubt()
	l.matches = l.matches[:0]
	for _, id := range literals {
		l.ids.eachMiss(id, func(m *missedID) {
			if at < m.first.Add(-clockPlay-s.slack()-doubt) {
				return
			}
			if p := l.model.Pattern(m.pattern); p != nil && at <= m.last.Add(p.FillTimeout()+doubt) {
				l.matches = append(l.matches, match{m, id})
			}
		})
	}
	return l.matches
}

// creditIDs counts a statement toward its query's link with each pattern whose misses it matches.
func (l *Log) creditIDs(s *statement, q *query, matches []match) {
	bit, used := uint32(1)<<(q.id%answerBits), matches[:0]
	for _, m := range matches {
		// One miss explains one execution. A query that goes on after the misses have stopped runs on hits too.
		p, fresh := l.model.Pattern(m.pattern), m.answeredBy&bit == 0
		if !fresh && (m.misses == 1 || s.at.Add(-l.skew.offset) > m.last.Add(clockPlay+l.skew.doubt())) ||
			m.misses == 1 && m.tookMicros > 0 && tooQuickShare*int64(m.tookMicros) < s.duration.Microseconds() ||
			slices.ContainsFunc(used[max(len(used)-missWays, 0):], func(u match) bool {
				return u.key == m.key || u.id == m.id && u.pattern == m.pattern
			}) {
			continue
		}
		k := l.links.Of(p)
		c := k.candidateFor(q, &l.queries)
		if c == nil {
			continue
		}
		if c.shared == 0 { // The executions of a warm-up job answer no miss, and say nothing against the link.
			c.since = max(c.since, min(q.tried-1, p.UnaskedWrites()))
		}
		if !slices.ContainsFunc(used, func(u match) bool { return u.pattern == m.pattern }) {
			c.shared++
		}
		if used, m.answeredBy = append(used, m), m.answeredBy|bit; fresh {
			c.answered++
		}
		if m.filled && !m.logged && (q.loads == p || c.shareOf(c.shared, q) >= leastShare) {
			m.logged = true
			k.loggedFills.Add(m.first, 1)
			if l.ids.isOfOneKey(m) { // and not, say, the tenant's
				k.place = m.place
			}
		}
	}
}
