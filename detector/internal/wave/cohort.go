package wave

import (
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	// Keys expire together within an eighth of their TTL, so that the rule holds for short TTLs, and maxTogether at most: an origin can take
	// what is spread wider.
	togetherShare, maxTogether = 8, 5 * time.Second
	// A wave expires this many times faster than the same keys would in a steady flow. Keys with
	// jitter need the higher figure, which lets the customary 10% of the TTL pass.
	concentration, jitteredConcentration = report.WaveConcentration, 14
	// minCohortSamples keeps the luck of sampling from making a cohort.
	minCohortSamples = 12
	// The first fiftieth of a cohort may be strays, and does not date it.
	strayShare = 50
	// Its edges are tried in runs of a sixteenth of its core. A run within a quarter of the core's span belongs to it.
	runsInCore, densityShare = 16, 4
	// TTLs that are within similarFactor of each other may be one TTL with jitter.
	similarFactor = 5
)

// cohort is a set of keys that expire together.
type cohort struct {
	start, end eventtime.Time
	keys       uint64
	members    []model.Deadline
	ttl        time.Duration
	// jitter is the spread of the TTLs that were given to the keys written with these.
	jitter time.Duration
}

// findCohort returns the largest set of keys that expire together, starting between from and to.
// watched says for how long the writes of keys with some TTL have been seen. Every test is a ratio, so that it holds for TTLs
// of seconds and of hours alike.
func findCohort(all []model.Deadline, from, to, now eventtime.Time, watched func(ttl time.Duration) time.Duration, minKeys int) (cohort, bool) {
	together := func(e model.Deadline) time.Duration {
		return min(max(watched(e.TTL())/togetherShare, step), maxTogether)
	}
	var best []model.Deadline
	var bestAt int
	var keys, bestKeys uint64
	for first, next := 0, 0; first < len(all) && all[first].At <= to; first++ {
		for ; next < len(all) && all[next].At.Sub(all[first].At) < together(all[first]); next++ {
			keys += uint64(all[next].Weight)
		}
		if all[first].At >= from && keys > bestKeys {
			best, bestAt, bestKeys = all[first:next], first, keys
		}
		keys -= uint64(all[first].Weight)
	}
	// Half is enough here, since the keys may have been written over a somewhat longer span.
	if bestKeys < uint64(minKeys)/2 || len(best) < min(minCohortSamples, minKeys/2) || len(best) == 0 {
		return cohort{}, false
	}

	middle := best[len(best)/2]
	c := cohort{start: best[len(best)/strayShare].At, end: best[len(best)-1].At, keys: bestKeys, ttl: middle.TTL()}
	firstWrite, lastWrite := middle.WrittenAt(), middle.WrittenAt()
	for _, e := range best {
		if similarTTL(e.TTL(), c.ttl) {
			firstWrite, lastWrite = min(firstWrite, e.WrittenAt()), max(lastWrite, e.WrittenAt())
		}
	}
	var flow float64 // keys a second, if each expired on its own time
	var stragglers uint64
	shortest, longest := c.ttl, c.ttl
	for _, e := range all {
		// The keys that live now stand for those that are yet to be written, or the end of any flow would be a cohort.
		if e.WrittenAt() < c.start && (e.At >= min(c.start, now) || e.At >= from && e.WrittenAt() >= firstWrite) {
			flow += float64(e.Weight) / watched(e.TTL()).Seconds()
		}
		if e.WrittenAt() >= firstWrite && e.WrittenAt() <= lastWrite && similarTTL(e.TTL(), c.ttl) {
			shortest, longest = min(shortest, e.TTL()), max(longest, e.TTL())
			if e.At < best[0].At || e.At > c.end {
				stragglers += uint64(e.Weight)
			}
		}
	}
	c.jitter = longest - shortest
	span, needed := together(middle), float64(concentration)
	if c.jitter > span && stragglers > c.keys {
		needed = jitteredConcentration * watched(c.ttl).Seconds() / c.ttl.Seconds()
		if c.jitter > c.ttl/jitteredConcentration {
			return cohort{}, false
		}
	}
	if float64(c.keys) < max(needed, concentration)*flow*span.Seconds() {
		return cohort{}, false
	}
	c.widen(all, bestAt, bestAt+len(best), span)
	return c, true
}

// widen makes all[first:next] the cohort's members, with the neighbours that are nearly as dense.
func (c *cohort) widen(all []model.Deadline, first, next int, span time.Duration) {
	// A neighbour belongs if it closes a run that is at least a quarter as dense as the core.
	run := max((next-first)/runsInCore, 1)
	for first > 0 && all[first+run-1].At.Sub(all[first-1].At) < span/densityShare {
		first--
	}
	for next < len(all) && all[next].At.Sub(all[next-run].At) < span/densityShare {
		next++
	}
	c.members, c.keys = slices.Clone(all[first:next]), 0
	for _, e := range c.members {
		c.keys += uint64(e.Weight)
	}
	c.start, c.end = min(c.start, c.members[len(c.members)/strayShare].At), c.members[len(c.members)-1].At
}

func similarTTL(a, b time.Duration) bool { return a <= similarFactor*b && b <= similarFactor*a }
