package detector

import (
	"maps"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

const (
	// clockPlay is how much earlier than its miss a load may seem to be, by clocks that agree.
	clockPlay     = 300 * time.Millisecond
	maxCandidates = 8
)

// link is what is known of the query that loads a pattern.
type link struct {
	query *query
	// stated is the text that the user says the query holds.
	stated string
	// lookups counts the misses that were indexed, and candidates the statements that shared their ids.
	lookups    uint64
	candidates map[handle[query]]uint64
	// loggedFills counts the filled misses that query answered. whole is true if that is nearly all of
	// them, and judged once there have been enough to tell.
	loggedFills   series
	whole, judged bool
	// unfilled is a moving count of misses with no fill; the logged ones had a statement with their id.
	unfilled, loggedUnfilled float64
}

// provesLoads reports whether the misses that go unfilled are seen to reach the database.
func (l *link) provesLoads() bool {
	return l.loggedUnfilled >= 10 && l.loggedUnfilled >= 0.7*l.unfilled
}

// literalIDs appends the hashes that the log would have for the ids in an event's key, the likeliest
// first. Where the log's hashes are keyed, only whoever saw the key could work them out.
func (d *Detector) literalIDs(ids []uint64, e *collector.Event) []uint64 {
	switch d.log.idSpace {
	case 0:
		return keyshape.IDs(ids, d.batch.Key(e))
	case d.batch.IDSpace:
		return d.batch.AppendIDs(ids, e)
	}
	return ids
}

// indexMiss notes the ids of a key that missed at the given time, for a miss or for its fill.
func (d *Detector) indexMiss(k *keyState, p *pattern, e *collector.Event, since instant) {
	ix := &d.log.ids
	if ix.misses == nil {
		ix.misses = new([idSlots]missedID)
	}
	filled := !e.Op.IsRead() && e.Class != collector.ClassNull
	if e.Op.IsRead() || k.presence != missed {
		p.link.lookups++
	}
	d.log.unmatchable = d.log.idSpace != d.batch.IDSpace && (d.log.idSpace != 0 || d.log.unmatchable || e.Flags&collector.Masked != 0)
	var room [keyshape.MaxIDs]uint64
	ids := d.literalIDs(room[:0], e)
	if k.tracked != 0 && len(d.tracked.at(k).ids) == 0 {
		d.tracked.at(k).ids = append([]uint64{}, ids...)
	}
	for _, id := range ids {
		m := ix.miss(id)
		if m.id != id || m.key != k.hash || since.Sub(m.last) >= time.Second || m.filled && !filled {
			*m = missedID{id: id, first: since, pattern: p.id, key: k.hash}
		}
		if m.last, m.filled = max(m.last, since), filled; e.Op.IsRead() || k.presence != missed {
			m.misses++
		}
		if r := ix.knownRead(id); r != nil {
			d.voteSkew(m, r)
		}
	}
}

func (d *Detector) indexStatement(s *statement, q *query, literals []uint64) {
	ix := &d.log.ids
	if ix.reads == nil {
		ix.reads = new([idSlots]readID)
	}
	q.indexed++
	for i, id := range literals {
		r, m := ix.read(id), ix.knownMiss(id)
		// Reads that earlier misses account for are not part of the next burst.
		accounted := r.votes >= r.reads && m != nil && m.votedOn != r.first
		if r.id != id || r.query != s.query || accounted || s.at.Add(s.slack()).Sub(r.last).Abs() > max(s.slack(), clockPlay) {
			*r = readID{id: id, first: s.at, query: s.query, slack: s.slack()}
		}
		r.last, r.foundRows = s.at.Add(s.slack()), s.rows > 0
		r.reads++
		if m != nil {
			d.voteSkew(m, r)
			if i >= keptLiterals {
				s.literals[keptLiterals-1] = id
			}
		}
	}
}

// matchStatement returns the miss that s answered, if they share an id, and learns from that.
func (d *Detector) matchStatement(s *statement, q *query) *missedID {
	m, p := d.missOf(s)
	if m == nil {
		s.ofCache = q.loads != nil
		return nil
	}
	s.ofCache = true
	l := &p.link
	if l.candidates == nil {
		l.candidates = map[handle[query]]uint64{}
	}
	if _, known := l.candidates[q.id]; !known && len(l.candidates) == maxCandidates {
		for other := range l.candidates {
			l.candidates[other]--
		}
		maps.DeleteFunc(l.candidates, func(_ handle[query], n uint64) bool { return n == 0 })
		return m
	}
	if m.answeredBy == q.id && m.misses == 1 {
		return m
	}
	if m.answeredBy != q.id && m.filled && q == l.query {
		l.loggedFills.Add(m.first, 1)
	}
	m.answeredBy = q.id
	l.candidates[q.id]++
	// Small ids match by chance. The true query shares many of both the misses and its own executions.
	fit := func(q *query) float64 {
		shared := float64(l.candidates[q.id])
		return min(shared/float64(l.lookups), 1) * min(shared/float64(q.judged), 1)
	}
	sure := l.candidates[q.id] >= 3 && (fit(q) >= 0.25 || 10*l.candidates[q.id] >= 8*q.judged)
	if sure && l.stated == "" && q != l.query && (l.query == nil || fit(q) > fit(l.query)) {
		p.linkTo(q)
		if l.loggedFills = (series{}); m.filled {
			l.loggedFills.Add(m.first, min(l.candidates[q.id], p.total.Fills))
		}
	}
	return m
}

func (p *pattern) linkTo(q *query) {
	p.unlink()
	p.link.query, q.loads = q, p
}

func (p *pattern) unlink() {
	if q := p.link.query; q != nil && q.loads == p {
		q.loads = nil
	}
	p.link.query = nil
}

func (d *Detector) applyStatedLinks(q *query) {
	for _, p := range d.patterns.named {
		if l := &p.link; l.stated != "" && l.query == nil && strings.Contains(bareSQL(q.Text), bareSQL(l.stated)) {
			p.linkTo(q)
		}
	}
}

var layoutRemover = strings.NewReplacer(" ", "", `"`, "", "`", "")

// bareSQL leaves out what varies between ways of writing one query: case, spaces and quotes around names.
func bareSQL(text string) string { return layoutRemover.Replace(strings.ToLower(text)) }

// missOf returns the miss, and its pattern, that shares an id with s and came at the right time.
func (d *Detector) missOf(s *statement) (*missedID, *pattern) {
	l := &d.log
	at := s.at.Add(-l.skew.offset)
	for _, id := range s.literals {
		m := l.ids.knownMiss(id)
		if m == nil || at < m.first.Add(-clockPlay-s.slack()-l.skew.doubt()) {
			continue
		}
		if p := d.patterns.get(m.pattern); p != nil && at <= m.last.Add(p.patience()+l.skew.doubt()) {
			return m, p
		}
	}
	return nil, nil
}

// readAfter returns what the log shows of a read of id that followed a miss at the given time.
func (l *queryLog) readAfter(id uint64, missed instant, within time.Duration) *readID {
	r, at := l.ids.knownRead(id), missed.Add(l.skew.offset)
	if r == nil || r.last < at.Add(-clockPlay-l.skew.doubt()) || r.first > at.Add(within+l.skew.doubt()) {
		return nil
	}
	return r
}

// logMemory is how much of its counts a link keeps with each further miss.
const logMemory = 0.97

// logHas reports whether the log is likely to be complete up to what a miss at the given time caused.
func (d *Detector) logHas(missed instant) bool {
	return d.logTime() >= missed.Add(d.log.skew.offset+step) || d.ending
}

// reviewLink learns whether the log holds the loads of a pattern. A recent lack outweighs the past.
func (d *Detector) reviewLink(p *pattern) {
	const fewestFills = 8
	l := &p.link
	to := min(d.logTime().Add(-d.log.skew.offset), d.now.Add(-logDelay)).Add(-p.patience())
	took := p.loadTimes.typical()
	// A query that mostly runs with no miss before it may share ids by chance, and proves nothing.
	share := 0.0
	if q := l.query; q != nil {
		share = float64(l.candidates[q.id]) / float64(max(q.judged, 1))
		if l.stated == "" && l.candidates[q.id] > 0 && share < 0.15 {
			l.query, q.loads = nil, nil
		}
	}
	for _, c := range [...]struct {
		span  time.Duration
		share float64
	}{{baselineSpan, 0.8}, {3 * time.Second, 0.5}} {
		from := to.Add(-c.span)
		if fills := p.history.firstFills.Sum(from.Add(took), to.Add(took)); fills >= fewestFills {
			l.judged = true
			if l.whole = float64(l.loggedFills.Sum(from.Add(-step), to.Add(step))) >= c.share*float64(fills) && share >= 0.5; !l.whole {
				return
			}
		}
	}
}

// awaitsLog reports whether a miss should wait a little for a log that is behind, and could clear it.
func (d *Detector) awaitsLog(s *suspect) bool {
	const longestWait = 4 * time.Second
	l := &s.pattern.link
	mayClear := l.whole || l.query != nil && !l.judged
	return mayClear && !l.provesLoads() && (!d.logHas(s.at) || !l.judged) && d.now.Sub(s.at) < longestWait && !d.ending &&
		d.log.readAfter(s.literal, s.at, s.pattern.patience()) == nil
}

// clearedByLog reports whether a miss that was never filled is known not to have reached the
// database. A log that lacks some of the pattern's loads adds evidence, and never removes any.
func (d *Detector) clearedByLog(s *suspect) bool {
	if !d.logHas(s.at) {
		return false
	}
	l := &s.pattern.link
	l.unfilled, l.loggedUnfilled = l.unfilled*logMemory+1, l.loggedUnfilled*logMemory
	r := d.log.readAfter(s.literal, s.at, s.pattern.patience())
	if r == nil {
		return l.whole && !l.provesLoads() && !d.log.sampled() && !d.sources.some(func(s *collector.SourceState) bool { return s.Log && !s.Up })
	}
	if q := d.log.queries.get(r.query); q != nil && !r.foundRows && (q.loads == nil || q.loads == s.pattern || !q.loads.isCache()) {
		l.loggedUnfilled++
	}
	return false
}
