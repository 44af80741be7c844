package sqlmatch

import (
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// That a query has no link does not show that it loads nothing: keys may hide their ids, and clocks may differ. It is uncached
// only if it runs too often to be the loads that no query is known for.

const (
	// It must have run fewestTried times while the cache was watched, and that for leastWatch.
	fewestTried, leastWatch = 30, 5 * time.Second
	// A load is taken to run one query runsPerLoad times at most, or runsPerNumberedLoad if the key's id would have given it away.
	runsPerLoad, runsPerNumberedLoad = 5, 2
	// A query that runs as often as a pattern is loaded, give or take countPlay, may be a further one of its loads.
	countPlay = 0.1

	repeatSlots = 1 << 16 // 256 KiB
)

// repeats holds when reads last had to be answered by the database, had there been a cache with a TTL of report.RepeatSpan.
// A newcomer takes the place of an older read, so with too many the count is low, and never high.
type repeats struct {
	slots *[repeatSlots]struct{ tag, second uint16 }
}

// has reports whether that cache would have answered a statement.
func (r *repeats) has(s *collector.Statement) bool {
	if s.Args == 0 {
		return false
	}
	if r.slots == nil {
		r.slots = new([repeatSlots]struct{ tag, second uint16 })
	}
	const mixer, half = 0x9e3779b97f4a7c15, 32
	hash := (s.Query.Hash*mixer ^ s.Args) * mixer >> half
	slot, tag, second := &r.slots[hash/repeatSlots], max(uint16(hash), 1), uint16(s.Time/Time(time.Second))
	if age := time.Duration(int16(second-slot.second)) * time.Second; slot.tag == tag && age.Abs() < report.RepeatSpan {
		return true
	}
	slot.tag, slot.second = tag, second
	return false
}

// suspects is what speaks against calling a query uncached, in all the cache's keyspaces.
type suspects struct {
	// blind is true if loads may have gone unseen.
	blind bool
	// unlinked is the most executions that the patterns with no query could account for.
	unlinked uint64
	// linked has the loads of the others, by name.
	linked map[string]uint64
}

func hidesLoads(s *collector.SourceState) bool {
	if s.Log || s.Replica || s.BesideCapture {
		return false
	}
	return !s.Up || s.Encrypted || s.Scripts || s.Flaw != "" || (!s.Misses || s.MissesSampled) && (!s.Commands || s.Sampled)
}

func (l *Log) suspects() suspects {
	s := suspects{blind: l.Alone() || l.model.Now.Sub(l.model.Since) < leastWatch, linked: map[string]uint64{}}
	for _, keyspace := range l.keyspaces() {
		m := keyspace.model
		s.blind = s.blind || m.Sources.Any(hidesLoads)
		for p := range m.Patterns() {
			switch k := keyspace.links.Of(p); {
			case !p.MayBeCache() && p != m.Overflow():
			case k.query != nil:
				s.linked[p.Name] += p.MostLoads()
			case k.numbered && !m.IDsUnmatchable():
				s.unlinked += runsPerNumberedLoad * p.MostLoads()
			default:
				s.unlinked += runsPerLoad * p.MostLoads()
			}
		}
	}
	return s
}

func (l *Log) isUncached(q *query, s *suspects) bool {
	if s.blind || q.Kind < collector.QueryRead || q.loads != nil || q.tried < fewestTried || q.tried <= s.unlinked ||
		q.suitors.share+l.siblingsShare(q) >= keptShare {
		return false
	}
	return !slices.ContainsFunc(l.keyspaces(), func(keyspace *Log) bool {
		theirs := keyspace.queries.byHash[q.Hash]
		if theirs == nil {
			return false
		}
		for p := range keyspace.model.Patterns() {
			if theirs.loads == p || math.Abs(float64(s.linked[p.Name])/float64(q.tried)-1) <= countPlay && keyspace.mayRunWithin(theirs, p) {
				return true
			}
		}
		return false
	})
}

// mayRunWithin reports whether a query mostly runs during a pattern's loads, or the log's times cannot tell.
func (l *Log) mayRunWithin(q *query, p *model.Pattern) bool {
	return l.wholeSeconds || l.skew.offset != 0 || l.model.Sampling() || slices.ContainsFunc(l.links.Of(p).candidates, func(c candidate) bool {
		return c.query == q.id && c.shareOf(c.timed+c.unclear, q) >= keptShare
	})
}
