package detector

import (
	"math/bits"
	"time"

	"github.com/drover/drover/collector"
)

// habits tell what a pattern's keys are used for. Sessions, locks, counters and flags miss, expire
// and get written much as a cache does, but have no origin behind them.
type habits struct {
	reads, hits uint64
	// answered and unanswered count the misses that were, and were not, followed by a write.
	answered, unanswered uint64
	// dataFills counts the fills that stored more than a yes or no, and lateFills those of keys that
	// had been taken for absent ids.
	dataFills, lateFills uint64
	// rewrites counts writes to keys that were read and found.
	rewrites uint64
	// overwrites counts writes to live keys that followed no read.
	overwrites uint64
	// preloads counts writes of data with a TTL that followed no read.
	preloads uint64
	// updates are the writes of counters and queues, claims those of locks, and slides the
	// renewals of a TTL.
	updates, claims, slides uint64
	// tinyWrites counts values small enough to be markers, and markings those among them that
	// followed a miss of the same id in another pattern.
	tinyWrites, markings uint64
	markerName           bool
	// stated is what the user says the keys are for.
	stated Use

	// hitsUnseen is true when only notifications are seen.
	hitsUnseen bool
	// readsMarkers is true once a miss has been followed by a look at its marker.
	readsMarkers bool
	// reloads counts the fills of keys that had expired, which then stand in for hits as evidence.
	reloads uint64

	// proven is set for good once the pattern has behaved as a cache.
	proven bool
	// allHit is set for good once its reads have found their keys for a while.
	allHit bool
}

// habitMemory is the number of reads after which older evidence counts half.
const habitMemory = 1 << 18

func (h *habits) addReads(reads, misses uint64) {
	h.reads += reads
	h.hits += reads - min(reads, misses)
	if h.reads > habitMemory {
		for _, n := range []*uint64{
			&h.reads, &h.hits, &h.answered, &h.unanswered, &h.dataFills, &h.lateFills, &h.rewrites, &h.overwrites,
			&h.preloads, &h.updates, &h.claims, &h.slides, &h.tinyWrites, &h.markings,
		} {
			*n /= 2
		}
	}
	// A cache fills most of its misses, or at least some, and its fills pay off in hits.
	mostlyFilled := h.answered >= 3 && h.answered >= h.unanswered && (4*h.hits >= h.answered || h.hitsUnseen)
	paysOff := h.dataFills >= 3 && h.hits >= h.dataFills && 4*h.hits >= h.unanswered || h.hitsUnseen && h.reloads >= 3
	h.proven = h.proven || (mostlyFilled || paysOff) && 4*h.lateFills <= h.dataFills && !h.otherUse()
}

func (h *habits) filled(class collector.Class, late bool) {
	if class == collector.ClassData {
		h.dataFills++
	}
	if late {
		h.lateFills++
	}
}

// readModifyWrite reports whether most reads are followed by a write, as with saved sessions and
// rate limiters built on GET and SET.
func (h *habits) readModifyWrite() bool {
	if h.stated != UseLearned {
		return h.stated == UseOther
	}
	return h.rewrites >= 10 && 3*h.rewrites >= h.reads
}

// oftenRewritten reports whether writes to live keys are too common to pass for fills.
func (h *habits) oftenRewritten() bool {
	writes := h.rewrites + h.overwrites
	return writes >= 5 && 40*writes >= h.reads
}

// writeShare is the share of commands that are writes to live keys.
func (h *habits) writeShare() float64 {
	writes := h.rewrites + h.overwrites
	return float64(writes) / float64(max(h.reads+writes, 1))
}

// otherUse reports whether the keys are counters, queues, locks or the like.
func (h *habits) otherUse() bool {
	if h.stated != UseLearned {
		return h.stated == UseOther
	}
	counters := h.updates > 4*h.dataFills && 10*h.updates > h.reads
	locks := h.claims > 2*h.dataFills && h.claims >= 10 && 10*h.claims > h.reads
	return counters || locks || h.readModifyWrite()
}

// sliding reports whether reads renew the TTL, as with sessions.
func (h *habits) sliding() bool { return h.slides >= 3 && 4*h.slides > h.reads }

// isCache reports whether a miss in the pattern is known to reach an origin.
func (p *pattern) isCache() bool { return p.habits.proven && !p.isMarker && !p.habits.otherUse() }

// mayBeCache reports whether nothing speaks against the pattern being a cache.
func (p *pattern) mayBeCache() bool {
	return !p.isMarker && !p.habits.otherUse() && (p.habits.proven || !p.habits.sliding())
}

// seemsCache reports whether the pattern looks like a warm cache that has had nothing to fill.
func (p *pattern) seemsCache() bool {
	h := &p.habits
	return h.allHit && p.mayBeCache() && h.tinyWrites <= h.preloads
}

// loadTimes is a histogram of the time from a miss to its fill, in powers of two from 1 ms.
type loadTimes struct {
	buckets [16]struct {
		n            uint32
		sum, longest time.Duration
	}
	n uint32
	// slow is the 98th percentile.
	slow time.Duration
}

func (l *loadTimes) add(took time.Duration) {
	b := &l.buckets[bits.Len64(uint64(took>>20))]
	b.n, b.sum, b.longest = b.n+1, b.sum+took, max(b.longest, took)
	if l.n++; l.n >= 1024 {
		l.n = 0
		for i := range l.buckets {
			b := &l.buckets[i]
			b.sum = b.sum / time.Duration(max(b.n, 1)) * time.Duration(b.n/2)
			b.n /= 2
			l.n += b.n
		}
	}
	if took > l.slow || l.n%32 == 0 {
		l.slow = l.buckets[l.bucketAt(0.98)].longest
	}
}

func (l *loadTimes) bucketAt(quantile float64) (i int) {
	for below := l.buckets[0].n; float64(below) < quantile*float64(l.n); below += l.buckets[i].n {
		i++
	}
	return i
}

// typical returns the median load time, or zero if no load has been seen.
func (l *loadTimes) typical() time.Duration {
	b := l.buckets[l.bucketAt(0.5)]
	return b.sum / time.Duration(max(b.n, 1))
}

// patience is how long a miss may wait for its fill before it counts as never filled.
func (p *pattern) patience() time.Duration {
	if p.loadTimes.n == 0 {
		return 1250 * time.Millisecond
	}
	return max(leastPatience, p.loadTimes.slow*5/4+step)
}

// fillGap is the longest pause between the fills that answer one absence of a key.
func (p *pattern) fillGap() time.Duration { return max(500*time.Millisecond, 2*p.loadTimes.slow) }
