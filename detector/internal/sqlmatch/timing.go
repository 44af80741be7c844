package sqlmatch

import (
	"slices"
	"sort"
	"time"

	"github.com/drover/drover/detector/internal/model"
)

// A key such as q:<md5> shares no id with its query, but the query runs between the key's miss and its fill. On a busy server some load
// is always under way, so each statement is also tried a little earlier than it ran. If it fits there too, its fit says nothing.

const (
	maxLoads, maxPartners, partnerShift = 1 << 14, 1 << 12, 32 - 12
	// timingPlay allows for a log in milliseconds, and for clocks that are kept in step.
	timingPlay = 2 * time.Millisecond
	// So many of the fills after a statement are looked at.
	loadsSearched = 64
	// decoyGap puts the trial ahead of the other loads of the same request.
	decoyGap = 80 * time.Millisecond
	// A load fits about as well as one that is up to likeSpan times shorter.
	likeSpan = 4
	// A connection to the database gains partnerGain for each statement within a load of its partner in Redis, and loses one
	// for any other. They are taken to be one worker's from surePartner.
	partnerGain, surePartner, mostPartnerLead = 2, 6, 16
)

// load is the span from a miss to its fill.
type load struct {
	missed, filled Time
	key            uint64
	pattern        model.Handle[model.Pattern]
	conn           uint32
}

// partner is the connection to Redis that goes with one to the database. Each query has its own, so that those which load nothing do no harm.
type partner struct {
	db, redis uint32
	lead      int32
}

// timing holds the latest loads, in the order of their fills.
type timing struct {
	loads    *[maxLoads]load
	partners *[maxPartners]partner
	added    int
}

func (t *timing) add(l load) {
	if t.loads == nil {
		t.loads, t.partners = new([maxLoads]load), new([maxPartners]partner)
	}
	t.loads[t.added%maxLoads] = l
	t.added++
}

// around returns the load that holds a span: one of the matched keys' or else the shortest. A conn other than zero narrows the search.
func (t *timing) around(from Time, span time.Duration, conn uint32, matches []match) (best *load) {
	oldest, to := max(t.added-maxLoads, 0), from.Add(span-timingPlay)
	first := oldest + sort.Search(t.added-oldest, func(i int) bool { return t.loads[(oldest+i)%maxLoads].filled >= to })
	for i := first; i < min(first+loadsSearched, t.added); i++ {
		switch l := &t.loads[i%maxLoads]; {
		case l.missed > from.Add(timingPlay) || conn != 0 && l.conn != conn || tooQuickShare*l.span() < span:
		case slices.ContainsFunc(matches, func(m match) bool { return m.key == l.key }):
			return l
		case best == nil || l.span() < best.span():
			best = l
		}
	}
	return best
}

func (l *load) span() time.Duration { return l.filled.Sub(l.missed) }

// fitsByChance reports whether a statement that lies within a load would have fitted another about as well, had it run earlier.
func (t *timing) fitsByChance(s *statement, within *load, conn uint32) bool {
	decoy := t.around(s.at.Add(-within.span()-decoyGap), s.duration, conn, nil)
	return decoy != nil && decoy.span() <= likeSpan*(within.span()+timingPlay)
}

// place returns the load that a statement ran within, if any. telling is false if that may well be chance.
func (t *timing) place(s *statement, matches []match) (within *load, telling bool) {
	db := (s.conn + uint32(s.query)*goldenRatio) * goldenRatio
	w := &t.partners[db>>partnerShift]
	if w.db != db {
		*w = partner{db: db}
	}
	paired := w.lead >= surePartner
	if within = t.around(s.at, s.duration, 0, matches); within == nil {
		return nil, false
	}
	if own := t.around(s.at, s.duration, w.redis, matches); own == nil {
		if w.lead--; w.lead <= 0 {
			w.redis, w.lead = within.conn, 1
		}
	} else if w.redis, w.lead = own.conn, min(w.lead+partnerGain, mostPartnerLead); paired {
		return own, !t.fitsByChance(s, own, w.redis)
	}
	if telling = !t.fitsByChance(s, within, 0); paired && !telling {
		return nil, false // its own worker was loading nothing
	}
	return within, telling
}

// creditTiming counts a statement toward its query's link with the pattern whose load it ran within.
func (l *Log) creditTiming(s *statement, q *query, matches []match) {
	settledByIDs := q.loads != nil && q.suitors.share >= leastShare && q.suitors.second == 0
	if settledByIDs || l.timing.added == 0 || s.wholeSeconds || l.skew.offset != 0 {
		return
	}
	within, telling := l.timing.place(s, matches)
	if within == nil {
		return
	}
	p := l.model.Pattern(within.pattern)
	if p == nil {
		return
	}
	switch c := l.links.Of(p).candidateFor(q, &l.queries); {
	case c == nil:
	case telling:
		c.timed++
	default:
		c.unclear++
	}
}
