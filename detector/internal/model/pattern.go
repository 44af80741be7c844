package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/sketch"
)

// Pattern is what is known of one family of keys.
type Pattern struct {
	// Keys seen up to validFrom must be classified again.
	validFrom Time
	// unwatched is the least upper half of a hash that the Watcher gets.
	unwatched uint32
	active    bool
	isMarker  bool
	// mixed is true if unrelated keys may have ended up here, for lack of room or by a widening.
	mixed bool
	// recalledInUse is true if it had traffic when the run before this one ended.
	recalledInUse bool
	// recalledLag is how long before that run's end its memory was taken.
	recalledLag time.Duration
	ID          Handle[Pattern]
	// total is the traffic so far, and recorded the part of it that History has.
	total, recorded report.Traffic
	// unbooked counts the lookups of absent ids from before it was known to be a cache.
	unbooked uint64
	// deletes counts those among its writes.
	deletes uint64

	Name, Glob string
	Thresholds *Thresholds
	// StatedQuery is text that the user says its query holds.
	StatedQuery string
	// Node and DB are those of its latest new key.
	Node string
	DB   uint32

	firstSeen, lastActive Time
	// countedAt is when its distinct keys were last counted for an incident.
	countedAt Time
	// followedUntil is how long its clients are followed.
	followedUntil Time

	History   PatternHistory
	Reloads   Reloads
	Losses    Losses
	Deadlines Deadlines
	Slots     Slots

	window    sketch.Rolling[patternWindow]
	usage     usage
	nulls     *nullStudy
	loadTimes loadTimes
	timed     timedLoads
	causes    causes
	sample    fillSample
	optional  optionalFields
	// attached holds the states of each PerPattern, whose types only their owners know.
	attached []any
}

// patternWindow sums up a pattern since some point in time.
type patternWindow struct {
	before      report.Traffic // the totals at that point
	timedBefore timedLoads
	distinct    sketch.Distinct
	// reported is the count of distinct that reports show.
	reported sketch.Reading
	ttls     ttlSummary
}

// Fills returns the number since the pattern was first seen.
func (p *Pattern) Fills() uint64 { return p.total.Fills }

// MostLoads returns the most loads that it may have had since it was first seen. A write that answers no miss may store one, too.
func (p *Pattern) MostLoads() uint64 {
	t := &p.total
	if t.Reads == 0 && !p.usage.hitsUnseen {
		return t.OriginLoads
	}
	return max(t.OriginLoads, t.Writes-min(t.Writes, p.deletes))
}

// UnaskedWrites returns the number of its values that were stored with no miss before them, as a warm-up job does.
func (p *Pattern) UnaskedWrites() uint64 {
	return p.total.Writes - min(p.total.Writes, p.deletes+p.total.Fills)
}

// HitShare returns the share of its reads that are known to have found their key.
func (p *Pattern) HitShare() float64 {
	t := &p.total
	return float64(t.Reads-min(max(t.Misses, t.Fills), t.Reads)) / float64(max(t.Reads, 1))
}

// WatchedSince returns the time from which its history is complete.
func (p *Pattern) WatchedSince() Time { return p.firstSeen }

// ReportedKeys returns the number of its keys in the window, as last counted.
func (p *Pattern) ReportedKeys() uint64 {
	w := p.window.Window()
	return max(w.reported.Count, w.distinct.LastCount())
}

// WriteRate returns a pattern's writes a second in the window.
func (m *Model) WriteRate(p *Pattern) float64 {
	return float64(p.total.Writes-p.window.Window().before.Writes) / m.windowSeconds()
}

// CountKeys returns the number of its keys in the window. Counting is slow, so a count that is younger than maxAge will do.
func (p *Pattern) CountKeys(now Time, maxAge time.Duration) uint64 {
	distinct := &p.window.Window().distinct
	if now.Sub(p.countedAt).Abs() >= maxAge {
		distinct.Count()
		p.countedAt = now
	}
	return distinct.LastCount()
}

// NeverExpires reports whether its keys are filled, and given no TTL.
func (p *Pattern) NeverExpires() bool {
	return p.total.Fills >= fewest && p.window.Window().ttls.n == 0 && !p.usage.hitsUnseen
}

func (p *Pattern) noteTTL(ttl time.Duration) {
	windows := p.window.All()
	for i := range windows {
		windows[i].ttls.merge(ttlSummary{min: ttl, max: ttl, seconds: ttl.Seconds(), n: 1})
	}
}

// absorb takes over the counts of a pattern that turned out to be part of p.
func (p *Pattern) absorb(from *Pattern) {
	recent := from.total.Minus(from.window.Window().before)
	p.total = p.total.Plus(recent)
	p.recorded = p.recorded.Plus(recent)
	timed := from.timed.since(from.window.Window().timedBefore)
	p.timed = timedLoads{p.timed.loads + timed.loads, p.timed.seconds + timed.seconds}
	p.causes.forgotten.Absorb(&from.causes.forgotten)
	windows := p.window.All()
	for i := range windows {
		windows[i].distinct.Merge(&from.window.Window().distinct)
		windows[i].ttls.merge(from.window.Window().ttls)
	}
}

type ttlSummary struct {
	min, max time.Duration
	seconds  float64
	n        uint64
}

func (s *ttlSummary) merge(other ttlSummary) {
	if other.n == 0 {
		return
	}
	s.min, s.max = min(cmp.Or(s.min, other.min), other.min), max(s.max, other.max)
	s.seconds += other.seconds
	s.n += other.n
}

func (s *ttlSummary) summed() report.TTLRange {
	if s.n == 0 {
		return report.TTLRange{}
	}
	return report.TTLRange{Min: s.min.Seconds(), Mean: s.seconds / float64(s.n), Max: s.max.Seconds()}
}

// freshCounts is the number of distinct-key counts that one report of a window brings up to date.
const freshCounts = 8

func (m *Model) reportPatterns() []report.PatternStats {
	m.refreshDistinct()
	stats := make([]report.PatternStats, 0, m.patterns.len())
	for p := range m.Patterns() {
		if w := p.window.Window(); p.total != (report.Traffic{}) {
			stats = append(stats, report.PatternStats{
				Pattern: p.Name, Traffic: p.total.Minus(w.before), Total: p.total,
				DistinctKeys: p.ReportedKeys(), TTL: w.ttls.summed(), Estimated: m.Estimated(), LoadSeconds: p.meanLoadSeconds(),
			})
			s := &stats[len(stats)-1]
			if m.Config.Window == 0 && p.OtherUse() { // with a window they are counters, which must not fall
				s.Traffic, s.Total = s.WithoutLoads(), s.Total.WithoutLoads()
			}
			s.OriginSeconds = s.LoadSeconds * float64(s.OriginLoads)
		}
	}
	slices.SortFunc(stats, report.ByTraffic)
	return stats
}

// refreshDistinct brings counts of distinct keys up to date. A live report is taken often, so it
// does only a few each time, in turn.
func (m *Model) refreshDistinct() {
	refreshed := 0
	for p := range m.PatternsInTurn(&m.patterns.refreshNext) {
		if w := p.window.Window(); w.reported.Update(&w.distinct) {
			if refreshed++; refreshed == freshCounts && m.Config.Window > 0 {
				return
			}
		}
	}
}
