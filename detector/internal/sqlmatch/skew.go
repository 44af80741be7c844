package sqlmatch

import "time"

const (
	// maxSkew is the largest difference between the two clocks that is learned.
	maxSkew    = 10 * time.Minute
	skewBucket = 500 * time.Millisecond
	// A skew is believed with a lead of a quarter of the query's statements, and from fewestVotes to enoughVotes.
	leadShare, fewestVotes, enoughVotes, mostVotes = 4, 8, 32, 128
)

// logSkew is how far the log's clock is ahead of the cache's.
type logSkew struct{ offset time.Duration }

// doubt is how far off the offset may be.
func (s logSkew) doubt() time.Duration { return min(s.offset.Abs(), skewBucket) }

// skewVote finds the distance from miss to statement that most of a query's statements agree on.
// A query that only shares ids by chance has no such majority.
type skewVote struct {
	ahead time.Duration
	lead  uint64
}

func (l *Log) voteSkew(m *missedID, r *readID) {
	q := l.queries.Get(r.query)
	if q == nil {
		return
	}
	ahead := r.first.Add(r.slack / 2).Sub(m.first)
	// By whole seconds, or a clock that is behind, a load comes before its miss. It must not be taken
	// for a late answer to the key's previous miss.
	if m.votedOn != r.first && r.votes < r.reads && !m.explained {
		m.votedOn, m.votes = r.first, 0
	}
	// Each miss and each statement is one vote, so that a key's next expiry is not taken for the
	// cause of its last load. An id that is read all the time is none.
	if m.votes >= m.misses || r.votes >= r.reads || r.last.Sub(r.first) > longestLoad || ahead.Abs() > maxSkew {
		return
	}
	m.votes++
	r.votes++
	play := clockPlay + r.slack/2
	m.explained = m.explained || ahead <= play && (ahead-l.skew.offset).Abs() <= play
	v := &q.skew
	switch {
	case v.lead == 0:
		*v = skewVote{ahead, 1}
	case (ahead - v.ahead).Abs() <= skewBucket/2+r.slack:
		v.lead = min(v.lead+1, mostVotes)
		v.ahead += (ahead - v.ahead) / time.Duration(v.lead)
	default:
		v.lead--
	}
	need := min(max(q.indexed/leadShare, fewestVotes), enoughVotes)
	if r.slack > 0 && v.ahead.Abs() <= play+r.slack { // whole seconds agree that well by chance
		need = enoughVotes
	}
	if v.lead < need || (v.ahead-l.skew.offset).Abs() <= play {
		return
	}
	if l.skew.offset, l.lag = v.ahead.Round(step/2), 0; v.ahead.Abs() <= play {
		l.skew.offset = 0
	}
	// Statements that were judged before their misses came get their turn again.
	for l.judged > 0 && l.added-l.judged < maxKeptStatements &&
		l.ring[(l.judged-1)%maxKeptStatements].at.Add(2*logDelay-l.skew.offset) > l.model.Now {
		l.judged--
	}
	for _, a := range l.attributions {
		l.reconsider(a)
	}
}
