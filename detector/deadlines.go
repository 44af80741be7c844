package detector

import (
	"cmp"
	"slices"
	"time"
)

const (
	maxDeadlines = 512
	// lapseMemory is how long a deadline is remembered after it has passed.
	lapseMemory = 30 * time.Second
	// maxTogether is the widest span within which keys count as expiring together.
	maxTogether = 5 * time.Second

	// A wave expires this many times faster than the same keys would in a steady flow. Keys with
	// jitter need the higher figure, which lets the customary 10% of the TTL pass.
	waveConcentration         = 3
	jitteredWaveConcentration = 14
)

// deadline is when a key expires.
type deadline struct {
	hash      uint64
	at        instant
	ttlMillis uint32
	// weight is the number of keys that this one stands for.
	weight uint32
}

func (e deadline) ttl() time.Duration { return time.Duration(e.ttlMillis) * time.Millisecond }
func (e deadline) writtenAt() instant { return e.at.Add(-e.ttl()) }

// deadlineSet is a sample of a pattern's deadlines. Expiry events come minutes late for keys that
// nobody reads, so waves are found from the TTLs in writes. Sampling by hash means that a sampled
// key's rewrite or removal is sampled too.
type deadlineSet struct {
	// A key is sampled if its hash has none of mask's bits.
	mask uint64
	// byKey is sorted by hash. A map would take three times the memory, in each of hundreds of patterns.
	byKey []deadline
	// lapsed holds recent deadlines whose keys have been written again.
	lapsed []deadline
}

func (s *deadlineSet) set(hash uint64, at instant, ttl time.Duration, now instant) {
	if hash&s.mask != 0 {
		return
	}
	millis := uint32(min(max(ttl.Milliseconds(), 1), 1<<32-1))
	fresh := deadline{hash: hash, at: at, ttlMillis: millis, weight: uint32(s.mask + 1)}
	i, found := s.find(hash)
	if found {
		s.keepIfLapsed(s.byKey[i], now)
		s.byKey[i] = fresh
	} else if s.byKey = slices.Insert(s.byKey, i, fresh); len(s.byKey) == maxDeadlines {
		s.prune(now)
	}
}

func (s *deadlineSet) find(hash uint64) (i int, found bool) {
	return slices.BinarySearchFunc(s.byKey, hash, func(e deadline, hash uint64) int { return cmp.Compare(e.hash, hash) })
}

func (s *deadlineSet) remove(hash uint64, now instant) {
	if hash&s.mask != 0 {
		return
	}
	if i, found := s.find(hash); found {
		s.keepIfLapsed(s.byKey[i], now)
		s.byKey = slices.Delete(s.byKey, i, i+1)
	}
}

func (s *deadlineSet) keepIfLapsed(e deadline, now instant) {
	if e.at > now || now.Sub(e.at) > lapseMemory {
		return
	}
	if len(s.lapsed) == 2*maxDeadlines {
		s.lapsed = slices.Delete(s.lapsed, 0, maxDeadlines)
	}
	s.lapsed = append(s.lapsed, e)
}

// prune drops old deadlines, and fits the sampling rate to the number that are left.
func (s *deadlineSet) prune(now instant) {
	old := func(e deadline) bool { return now.Sub(e.at) > lapseMemory }
	s.lapsed, s.byKey = slices.DeleteFunc(s.lapsed, old), slices.DeleteFunc(s.byKey, old)
	if len(s.byKey) < maxDeadlines/8 {
		s.mask >>= 1
	}
	for len(s.byKey) > maxDeadlines*7/8 && s.mask < 1<<30 {
		s.mask = s.mask<<1 | 1
		s.byKey = slices.DeleteFunc(s.byKey, func(e deadline) bool { return e.hash&s.mask != 0 })
		for i := range s.byKey {
			s.byKey[i].weight = max(s.byKey[i].weight, uint32(s.mask+1))
		}
	}
}

// sorted returns all deadlines, earliest first.
func (s *deadlineSet) sorted() []deadline {
	all := slices.Concat(s.lapsed, s.byKey)
	slices.SortFunc(all, func(a, b deadline) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.hash, b.hash))
	})
	return all
}

// cohort is a set of keys that expire together.
type cohort struct {
	start, end instant
	keys       uint64
	members    []deadline
	ttl        time.Duration
	// jitter is the spread of the TTLs that were given to the keys written with these.
	jitter time.Duration
}

// minCohortSamples keeps the luck of sampling from making a cohort.
const minCohortSamples = 12

// findCohort returns the largest set of keys that expire together, starting between from and to.
// watched is how long the pattern has been seen. Every test is a ratio, so that it holds for TTLs
// of seconds and of hours alike.
func findCohort(all []deadline, from, to instant, watched time.Duration, minKeys int) (cohort, bool) {
	together := func(e deadline) time.Duration { return min(max(min(e.ttl(), watched)/8, step), maxTogether) }
	var best []deadline
	var bestAt int
	var keys, bestKeys uint64
	for first, next := 0, 0; first < len(all) && all[first].at <= to; first++ {
		for ; next < len(all) && all[next].at.Sub(all[first].at) < together(all[first]); next++ {
			keys += uint64(all[next].weight)
		}
		if all[first].at >= from && keys > bestKeys {
			best, bestAt, bestKeys = all[first:next], first, keys
		}
		keys -= uint64(all[first].weight)
	}
	// Half is enough here, since the keys may have been written over a somewhat longer span.
	if bestKeys < uint64(minKeys)/2 || len(best) < min(minCohortSamples, minKeys/2) || len(best) == 0 {
		return cohort{}, false
	}

	middle := best[len(best)/2]
	c := cohort{start: best[len(best)/50].at, end: best[len(best)-1].at, keys: bestKeys, ttl: middle.ttl()}
	firstWrite, lastWrite := middle.writtenAt(), middle.writtenAt()
	for _, e := range best {
		if similarTTL(e.ttl(), c.ttl) {
			firstWrite, lastWrite = min(firstWrite, e.writtenAt()), max(lastWrite, e.writtenAt())
		}
	}
	var flow float64 // keys a second, if each expired on its own time
	var stragglers uint64
	shortest, longest := c.ttl, c.ttl
	for _, e := range all {
		if e.writtenAt() < c.start && (e.at >= c.start || e.at >= from && e.writtenAt() >= firstWrite) {
			flow += float64(e.weight) / min(e.ttl(), watched).Seconds()
		}
		if e.writtenAt() >= firstWrite && e.writtenAt() <= lastWrite && similarTTL(e.ttl(), c.ttl) {
			shortest, longest = min(shortest, e.ttl()), max(longest, e.ttl())
			if e.at < best[0].at || e.at > c.end {
				stragglers += uint64(e.weight)
			}
		}
	}
	c.jitter = longest - shortest
	span, needed := together(middle), float64(waveConcentration)
	if c.jitter > span && stragglers > c.keys {
		needed = jitteredWaveConcentration * min(1, watched.Seconds()/c.ttl.Seconds())
		if c.jitter > c.ttl/jitteredWaveConcentration {
			return cohort{}, false
		}
	}
	if float64(c.keys) < max(needed, waveConcentration)*flow*span.Seconds() {
		return cohort{}, false
	}
	c.widen(all, bestAt, bestAt+len(best), span)
	return c, true
}

// widen makes all[first:next] the cohort's members, with the neighbours that are nearly as dense.
func (c *cohort) widen(all []deadline, first, next int, span time.Duration) {
	// A neighbour belongs if it closes a run that is at least a quarter as dense as the core.
	run := max((next-first)/16, 1)
	for first > 0 && all[first+run-1].at.Sub(all[first-1].at) < span/4 {
		first--
	}
	for next < len(all) && all[next].at.Sub(all[next-run].at) < span/4 {
		next++
	}
	c.members, c.keys = slices.Clone(all[first:next]), 0
	for _, e := range c.members {
		c.keys += uint64(e.weight)
	}
	c.start, c.end = min(c.start, c.members[len(c.members)/50].at), c.members[len(c.members)-1].at
}

func similarTTL(a, b time.Duration) bool { return a <= 5*b && b <= 5*a }
