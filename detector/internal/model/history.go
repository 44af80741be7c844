package model

import (
	"math"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/report"
)

// Series counts something in each step of the last minute. Only the model adds to it.
type Series struct{ counts eventtime.Series }

func (s *Series) add(at Time, n uint64) { s.counts.Add(at, n) }

// Sum returns the count from the step that holds from, up to but not including the one that holds to.
func (s *Series) Sum(from, to Time) uint64 { return s.counts.Sum(from, to) }

// Peak returns the largest Sum over any span of the given width that starts between from and to.
func (s *Series) Peak(from, to Time, width time.Duration) uint64 {
	return s.counts.Peak(from, to, width)
}

// Onset returns the start of the first step between from and to that holds at least floor, or else to.
func (s *Series) Onset(from, to Time, floor uint64) Time { return s.counts.Onset(from, to, floor) }

// History is the last minute of some traffic. FirstFills counts the fills that ended a key's absence.
type History struct{ Reads, Misses, Fills, FirstFills Series }

func (h *History) add(at Time, t *report.Traffic) {
	h.Reads.add(at, t.Reads)
	h.Misses.add(at, t.Misses)
	h.Fills.add(at, t.Fills)
}

// PatternHistory is the last minute of a pattern.
type PatternHistory struct {
	History
	// Absent counts the lookups of ids that do not exist, by the time of the lookup, and Marked those that stored a marker.
	Absent, Marked Series
	// excused counts the misses whose fills are taken to have been lost in a capture's gaps.
	excused Series
	// doubtful counts the misses that may be of absent ids, on the sampled nodes that count their writes.
	doubtful Series
}

// CacheHistory is the last minute of all the patterns that may have an origin.
type CacheHistory struct {
	History
	// Evictions counts the keys reported as evicted, and Vanished those that missed before their
	// time with no such report.
	Evictions, Vanished Series
	// Reloads counts the keys that were lost in one of these ways or by a flush, and filled again.
	// ReloadFills counts all their fills.
	Reloads, ReloadFills Series
	// Explained counts the fills that no loss in bulk has caused: of markers, and of keys that were due.
	Explained Series
	// OtherWrites counts the size of the writes that are not fills, in SizeUnit.
	OtherWrites Series
	// commands holds the nodes' own rates, once a step, and writeCalls their own counts, by when they were told.
	commands, writeCalls Series
	// Refillers holds the connections that have lately refilled a key that should still have been there.
	Refillers          Connections
	LastLoss, LastFill Time
	// readSince is when the cache began to be read, and newHits counts the keys that were first seen in a hit.
	readSince Time
	newHits   Series
	// LastLossOn is the node on which a key was last lost.
	LastLossOn string
	// EventsLostAt is when events were last lost. A fill may have been among them.
	EventsLostAt Time
	// BulkLosses counts the flushes, restarts and avalanches since the start.
	BulkLosses uint64
}

// SizeUnit is in bytes. It keeps sizes within the counters of a Series.
const SizeUnit = 32

// Reloads is the last minute of a pattern's keys that were filled again after they expired.
type Reloads struct {
	// Keys counts them, Undated those whose TTL had not been seen, and Loads all their fills.
	Keys, Undated, Loads Series
	// NewTTLs are those that they were given, in seconds, and Sizes those of the values of all first fills.
	NewTTLs, Sizes Spread
	Last           Time
	// Missed counts the cached keys that have missed since they expired, Misses all their misses, and Unanswered
	// those that came when a fill was overdue.
	Missed, Misses, Unanswered Series
	LastUnanswered             Time
}

func (r *Reloads) add(l load, now Time) {
	if r.Loads.add(now, l.count); !l.first {
		return
	}
	if r.Keys.add(now, l.count); l.undated {
		r.Undated.add(now, l.count)
	}
	if r.Last = now; l.ttl > 0 {
		r.NewTTLs.add(l.ttl.Seconds())
	}
}

// record moves the traffic of the step that ends at the given time into the history.
func (m *Model) record(p *Pattern, end Time) {
	fresh, at := p.total.Minus(p.recorded), end.Add(-step)
	if fresh == (report.Traffic{}) {
		return
	}
	p.recorded, p.lastActive = p.total, end
	p.History.add(at, &fresh)
	p.usage.addReads(fresh.Reads, fresh.Misses)
	if p.MayBeCache() {
		m.History.add(at, &fresh)
	}
}

// UsualSpan is how far back usual rates are taken from.
const UsualSpan = 40 * time.Second

// usualRate is the one meaning of usual: the mean over some span before a time, as far as that was watched.
func usualRate(s eventtime.Counts, before, watchedSince Time, span, least time.Duration) float64 {
	return eventtime.Rate(s, max(before.Add(-span), watchedSince), before, least)
}

// UsualRate returns the mean rate of one of the pattern's series before the given time. It is not known until the pattern
// has been watched for a second.
func (p *Pattern) UsualRate(s eventtime.Counts, before Time) (rate float64, known bool) {
	if before.Sub(p.firstSeen) < time.Second {
		return 0, false
	}
	return usualRate(s, before, p.firstSeen, UsualSpan, time.Second), true
}

// UsualRate returns the mean rate of one of the cache's series before the given time.
func (m *Model) UsualRate(s eventtime.Counts, before Time) float64 {
	return usualRate(s, before, m.Since, UsualSpan, step)
}

// CalmRate returns the lower of a cache's usual rate and that of the last seconds before the given time, so that the tail
// of an earlier surge does not count as usual.
func (m *Model) CalmRate(s eventtime.Counts, before Time) float64 {
	const lately = 2 * time.Second
	return min(usualRate(s, before, m.Since, lately, step), m.UsualRate(s, before))
}

// OutgrowsTraffic reports whether a rate is above a limit that has grown with the nodes' own command rate
// since start. That rate stands in for the reads where hits are not seen.
func (m *Model) OutgrowsTraffic(rate, limit float64, start, at Time) bool {
	const twoPolls = 2 * time.Second
	usual := m.CalmRate(&m.History.commands, start) * step.Seconds()
	return usual == 0 || at.Sub(start) >= twoPolls && rate*usual >= limit*float64(m.History.commands.Peak(start, at, step))
}

// ReadRate returns the pattern's reads a second over the latest span.
func (p *Pattern) ReadRate(now Time, span time.Duration) float64 {
	return usualRate(&p.History.Reads, eventtime.Floor(now, step), p.firstSeen, span, time.Second)
}

// ReadBefore reports whether the pattern had been read by a time in the last few seconds.
func (p *Pattern) ReadBefore(at, now Time) bool {
	if from := at.Add(-UsualSpan); p.firstSeen >= from { // its totals may hold those of the patterns that it has replaced
		return p.History.Reads.Sum(from, at) > 0
	}
	return p.recorded.Reads > p.History.Reads.Sum(at, now.Add(step))
}

// Spread is the mean and variance of the latest hundred or so values.
type Spread struct{ n, sum, squares float64 }

func (s *Spread) add(x float64) {
	const keep = 0.99
	s.n, s.sum, s.squares = keep*s.n+1, keep*s.sum+x, keep*s.squares+x*x
}

// Mean returns zero if there are no values.
func (s *Spread) Mean() float64 { return s.sum / max(s.n, 1) }

// Width is that of the uniform distribution with the same variance.
func (s *Spread) Width() float64 {
	const squaredWidthPerVariance = 12
	return math.Sqrt(squaredWidthPerVariance * max(s.squares/max(s.n, 1)-s.Mean()*s.Mean(), 0))
}
