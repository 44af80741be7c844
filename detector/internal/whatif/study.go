package whatif

import (
	"cmp"

	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
	"github.com/drover/drover/sketch"
)

// study is what the replay has found of one pattern.
type study struct {
	// since is when its first key was taken. keys counts those in the sample, and keysBefore those when it was last thinned.
	since            millis
	keys, keysBefore int
	// readsBefore are those that the pattern had had by then.
	readsBefore uint64

	// life is the usual TTL of its data, and shortest and longest the extremes. They are zero until one is seen.
	life              mean
	shortest, longest millis
	size              mean
	// meanTTL is the latest that a report gave, in seconds. It is for TTLs beyond the replay's clock, which ends at 49 days.
	meanTTL float64
	writes  writes
	// markers is the share of null markers among the writes, where only some are seen.
	markers mean
	// These four are as in the model.
	loadTime, fillTimeout millis
	isCache, sliding      bool
	pauses                pauses

	// early is the weight of the keys that were first read within one TTL of since, and found that of those that were there.
	// unsure is that of the ones whose reads have no outcome, and have led to no fill; presumed is the part that has been taken for found.
	early, found, unsure, presumed float64

	tallies sketch.Rolling[tally]
	// rotatedAt is when the latest tally began, and rotatedLife the usual TTL then.
	rotatedAt   millis
	rotatedLife float64
	// stock is as of the latest sweep.
	stock stock
	// before are its bytes at the sweep before, and byteTime their sum over all time.
	before, byteTime [ttlWorlds]float64
}

// mean follows a value that may change over time.
type mean struct{ value, n float64 }

func (m *mean) add(value float64) {
	const memory = 256
	m.n = min(m.n+1, memory)
	m.value += (value - m.value) / m.n
}

// tally sums up a pattern since some time. Its counts stand for all keys, not only those of the sample.
type tally struct {
	// from is zero for the tally that began with the study.
	from  millis
	loads [ttlWorlds]float64
	// variance is that of the loads under the pattern's own TTL, were each of them sampled by itself.
	variance float64
	// prepaid is the stock's, at from.
	prepaid [ttlWorlds]float64
	// bytes is the sum of the stock's over time, and spans that time, once each world has had the time to fill.
	bytes, spans [ttlWorlds]float64
	gaps         gaps
	values       values
}

// stock is what a pattern's keys come to at one time.
type stock struct {
	bytes [ttlWorlds]float64
	// prepaid are the loads that have been counted, but serve reads that are still to come. carried are those at first sight
	// that a cache which was already running would have been spared.
	prepaid, carried [ttlWorlds]float64
	// carriedBytes is the memory over time that such a cache would have taken more.
	carriedBytes [ttlWorlds]float64
	// held is the memory that they take on the server.
	held   float64
	values values
}

// learn takes over what the model knows of the pattern.
func (s *study) learn(p *model.Pattern, now millis) {
	if s.since == 0 {
		s.since, s.rotatedAt, s.readsBefore = now, now, p.Reads()
	}
	s.loadTime, s.fillTimeout, s.isCache, s.sliding = millisOf(p.LoadTime()), millisOf(p.FillTimeout()), p.MayBeCache(), p.Sliding()
}

// warm reports whether the pattern had keys when the watch began.
func (s *study) warm() bool {
	// An id that comes into being looks like a key that was found, and one that does not exist like one that is presumed to be there.
	const leastFound, leastPresumed = 0.01, 0.3
	return s.found > leastFound*s.early || s.presumed > leastPresumed*s.early
}

// mayBeWarm also holds while that cannot be told.
func (s *study) mayBeWarm(now millis) bool {
	const many = 0.05
	return s.warm() || s.unsure > many*s.early && s.begins(now)
}

// begins reports whether a key from before the watch may still be there.
func (s *study) begins(now millis) bool { return now < s.lastInherited() }

// lastInherited returns the latest deadline of such a key.
func (s *study) lastInherited() millis { return s.since.plus(cmp.Or(s.longest, never)) }

// needsFirstRead reports whether weigh may yet have to make up for a key's first load, and so must know when that was.
func (s *study) needsFirstRead(k *key, now millis) bool {
	const lives = 10 // after so many, the first loads are too few to matter
	longest := s.longest.times(factors[ttlWorlds-1])
	return k.is(readFirst) && s.warm() && s.tallies.Window().from == 0 &&
		k.first.minus(s.since) < longest && now.minus(s.since) < longest.times(lives)
}

// hiddenLoads returns the most loads that may have passed for plain writes, as those of evicted keys do where misses are not reported.
func (s *study) hiddenLoads(p *report.PatternStats, v *view) float64 {
	if v.misses || s.pauses.longest == 0 {
		return 0
	}
	return float64(p.Writes - min(p.Fills, p.Writes))
}

// usualLife returns the TTL for a key whose own has not been seen.
func (s *study) usualLife() millis { return cmp.Or(millis(s.life.value), never) }

func (s *study) noteLife(life millis) {
	if life != never {
		s.life.add(float64(life))
		s.shortest, s.longest = min(cmp.Or(s.shortest, life), life), max(s.longest, life)
	}
}

// unknownSize stands in for that of a pattern's keys until one is seen.
const unknownSize = 256

func (s *study) noteSize(size uint32) {
	if s.size.n == 0 {
		for w := range factors {
			s.byteTime[w], s.before[w] = s.byteTime[w]*float64(size)/unknownSize, s.before[w]*float64(size)/unknownSize
		}
	}
	s.size.add(float64(size))
}

func (s *study) countLoads(world int, k *key, n float64) {
	tallies, weight := s.tallies.All(), float64(k.weight)
	for i := range tallies {
		if tallies[i].loads[world] += weight * n; world == ownTTL {
			tallies[i].variance += weight * (weight - 1) * n
		}
	}
}

// weigh adds a key to the stock.
func (s *study) weigh(k *key, now millis) {
	if k.real > now {
		if s.stock.held += k.bytes(); k.followed() {
			s.stock.values.add(k, k.bytes())
		}
	}
	if s.pauses.outlasted(k, now) {
		return
	}
	if k.inDoubt() {
		s.unsure += float64(k.weight)
	}
	watched, loads := now.minus(s.since), float64(k.weight)*k.loadsPerAbsence()
	for w, due := range k.due[:ttlWorlds] {
		if due <= now {
			continue
		}
		if s.stock.bytes[w] += k.bytes(); due == never {
			continue
		}
		// The key's hit ratio is also the share of the time for which it is cached.
		life, left := float64(k.scaled(cmp.Or(k.life, s.usualLife()), w)), float64(due-now)
		rate := max(float64(k.reads)-2, 0) / float64(max(watched, 1))
		hits := rate * life / (1 + rate*life)
		s.stock.prepaid[w] += loads * hits * min(left/life, 1)
		// The start of the watch is taken to follow on its end. A first read that then hits saves a load, but brings the next one forward.
		if first := float64(k.first.minus(s.since)); k.is(readFirst) && left > first {
			forward := max(life-(left-first), 0)
			if s.sliding {
				forward = 0
			}
			s.stock.carried[w] += loads * (1 - hits*forward/life)
			s.stock.carriedBytes[w] += k.bytes() * (first - (1-hits)*forward)
		} else {
			s.stock.carriedBytes[w] += k.bytes() * min(left, first)
		}
	}
}

// close ends a sweep that came some time after the one before.
func (s *study) close(now, passed, window millis) {
	tallies := s.tallies.All()
	for w, factor := range factors {
		s.byteTime[w] += float64(min(passed, now.minus(s.since))) * (s.before[w] + s.stock.bytes[w]) / 2
		if span := float64(min(passed, now.minus(s.since.plus(s.longest.times(factor))))); span > 0 {
			for i := range tallies {
				tallies[i].bytes[w] += span * s.stock.bytes[w]
				tallies[i].spans[w] += span
			}
		}
	}
	if s.before = s.stock.bytes; window == 0 || s.life.n == 0 && now.minus(s.rotatedAt) < window {
		return
	}
	const changed = 1.5
	s.rotatedLife = cmp.Or(s.rotatedLife, s.life.value)
	retimed := s.life.value > changed*s.rotatedLife || s.rotatedLife > changed*s.life.value
	if retimed {
		s.shortest, s.longest = s.usualLife(), s.usualLife()
	}
	if retimed || now.minus(s.rotatedAt) >= max(window, s.longest.times(factors[ttlWorlds-1])) {
		s.tallies.Rotate(tally{from: now, prepaid: s.stock.prepaid})
		s.rotatedAt, s.rotatedLife = now, s.life.value
	}
}

// loads returns those of a world in the older tally. Where that began with keys in the cache, they are those of a cache that runs on.
func (s *study) loads(world int) float64 {
	switch t := s.tallies.Window(); {
	case t.from != 0:
		return max(t.loads[world]+t.prepaid[world]-s.stock.prepaid[world], 0)
	case s.warm():
		return max(t.loads[world]-s.stock.carried[world], 0)
	default:
		return t.loads[world]
	}
}

// bytes returns the mean memory of a world, once that has filled.
func (s *study) bytes(world int, now millis) float64 {
	switch t := s.tallies.Window(); {
	case t.spans[world] == 0:
		return s.stock.bytes[world]
	case t.from == 0 && s.warm():
		return (s.byteTime[world] + s.stock.carriedBytes[world]) / float64(now-s.since)
	default:
		return t.bytes[world] / t.spans[world]
	}
}
