package whatif

import (
	"cmp"
	"math"
	"slices"

	"github.com/drover/drover/report"
)

const (
	// ownSize is the place of the maxmemory itself among report.MemoryFactors.
	ownSize = 5
	// With no maxmemory the sizes begin at lowestRung for keys, and climb as the keys grow: 2, 3, 4, 6, 8, 12 and so on.
	lowestRung = 16 << 10
	// They stop at mostGrowth times what the server holds.
	mostGrowth = 4
	// A size that has only lately filled is judged by the reads since then, once those are settledShare of all.
	settledShare = 0.1
	// A miss ratio that is sure to within closeEnough needs no range.
	closeEnough = 0.02
	// Where hits go unseen, the misses that more memory saves may be off by ghostError. The reads are then an estimate too, and short
	// windows may show as little as a readsFactor part of those that come in bursts.
	ghostError, readsFactor = 0.25, 2.5
)

// outcomes counts how the reads in a cache of another size differ from those on the server.
type outcomes struct {
	// misses and loads are those that it has more, or if negative fewer.
	misses, loads float64
	// mayMiss and mayHit are the reads that may have gone the other way, by what it held before the watch began.
	mayMiss, mayHit float64
	// reads and at are filled in when the counts are put aside.
	reads float64
	at    millis
}

// rung is a cache of one size, and what has come of it.
type rung struct {
	cache
	// size is its maxmemory where the server has one, and otherwise the part of it that is for keys. It is infinite for the
	// one that never evicts.
	size float64
	// total is all so far. The window began at older, and the next has begun at newer. filled is when it first had to evict.
	total, older, newer, filled outcomes
}

// ladder holds the worlds of other sizes.
type ladder struct {
	rungs [sizeWorlds]rung
	// limit is the maxmemory that they were laid out around, or zero.
	limit float64
	// top is the largest size that evicts.
	top float64
	// scale turns the estimated sizes of keys into the server's own bytes. held is the estimate for the keys on the server.
	scale, held float64
	// peaks are the largest sizes that the server has had, since the window began and since the next one did.
	peaks [2]float64
	// unseen is the memory of keys that the policy spares, and that have not been seen in use.
	unseen float64
}

func newLadder(v *view, keys int) ladder {
	l := ladder{limit: v.limit, scale: 1}
	for i := range l.rungs {
		r := &l.rungs[i]
		r.cache = cache{world: ttlWorlds + i, policy: v.policy, evictable: newPlaces(keys)}
		switch {
		case l.limit > 0:
			r.size = math.Round(l.limit * report.MemoryFactors[i])
		case i == 0:
			r.size = math.Inf(1)
		default:
			l.top = max(nextRung(l.top), lowestRung)
			r.size = l.top
		}
	}
	l.fit(v)
	return l
}

func nextRung(size float64) float64 {
	const half, threeQuarters = 0.5, 0.75
	fraction, exponent := math.Frexp(size)
	if fraction == half {
		return math.Ldexp(threeQuarters, exponent)
	}
	return math.Ldexp(1, exponent)
}

// bytes returns a rung's maxmemory.
func (l *ladder) bytes(r *rung, v *view) float64 {
	if l.limit > 0 {
		return r.size
	}
	return r.size + v.base()
}

// current returns the size that the server has now.
func (l *ladder) current(v *view) float64 { return cmp.Or(l.limit, v.used, l.held+v.base()) }

// fit works out each rung's room for keys. Where hits go unseen, a rung holds only what the server has evicted.
func (l *ladder) fit(v *view) {
	for i := range l.rungs {
		r, taken := &l.rungs[i], v.base()+l.unseen
		if v.partial {
			taken = l.current(v)
		}
		r.room = max(l.bytes(r, v)-taken, 0) / l.scale
	}
}

// calibrate holds the sample's keys against the server's own figures. keys and bytes are those that the sample takes it to hold,
// and lasting those of them without a TTL. lastingSize is the mean size of such keys, if known.
func (l *ladder) calibrate(v *view, keys, bytes, lasting, lastingSize float64) {
	const mostOff, mostScale, pace = 0.15, 2, 0.3
	if l.held, l.unseen = bytes, 0; v.keys > 0 && bytes > 0 && math.Abs(keys/v.keys-1) < mostOff {
		l.scale += pace * (min(max(v.data()/bytes, 1.0/mostScale), mostScale) - l.scale)
	} else if v.policy.volatile && v.keys > 0 {
		l.unseen = min(max(v.lasting-lasting, 0)*cmp.Or(lastingSize, v.data()/v.keys), v.data())
	}
	l.peaks = [2]float64{max(l.peaks[0], l.current(v)), max(l.peaks[1], l.current(v))}
	l.fit(v)
}

// climb gives up the smallest size for a larger one while the keys outgrow the ladder. Until then such a cache would have evicted
// nothing, so it begins as a copy of the one that never does.
func (l *ladder) climb(v *view, s *sample, evicting bool) {
	if l.limit > 0 {
		return
	}
	all := &l.rungs[0]
	wanted := max(all.used*l.scale, v.data())
	if evicting {
		wanted = min(wanted, mostGrowth*max(l.held, l.top/mostGrowth/2))
	}
	for l.top < wanted {
		low := &l.rungs[1]
		for i := range l.rungs {
			if l.rungs[i].size < low.size {
				low = &l.rungs[i]
			}
		}
		world, evictable := low.world, low.evictable
		l.top, *low = nextRung(l.top), *all
		low.size, low.world, low.evictable, low.pool = l.top, world, evictable, nil
		copy(evictable, all.evictable)
		for k := range s.all {
			k.due[world], k.frequency[world-ttlWorlds] = k.due[all.world], k.frequency[0]
		}
		l.fit(v)
	}
}

func (r *rung) mark(reads float64, now millis) outcomes {
	o := r.total
	o.reads, o.at = reads, now
	return o
}

// count adds misses, or takes them away.
func (r *rung) count(misses float64, areLoads bool) {
	if r.total.misses += misses; areLoads {
		r.total.loads += misses
	}
}

// rotate lets the oldest reads go.
func (l *ladder) rotate(reads float64, now millis) {
	l.peaks = [2]float64{l.peaks[1]}
	for i := range l.rungs {
		r := &l.rungs[i]
		r.older, r.newer = r.newer, r.mark(reads, now)
	}
}

// served is what really happened in the report's window, and how the watch stands.
type served struct {
	reads, misses, loads float64
	// allReads are those since the replay began.
	allReads float64
	now      millis
	// hidden is the most misses that may have gone unseen.
	hidden   float64
	evicting bool
	// warm is true if the server held keys when the watch began.
	warm bool
	// holdsMore is true if some of those may still be there, and the server does not say how much they take.
	holdsMore bool
	// error is the share of all events that were lost.
	error float64
}

// options lists the sizes, smallest first.
func (l *ladder) options(v *view, s served) []report.MemoryOption {
	current := l.current(v)
	if !s.evicting && !v.partial { // its hits took all that it has held, though a flush or a quiet hour may have emptied it since
		current = max(current, l.peaks[0])
	}
	now := report.MemoryOption{Bytes: uint64(current), MissRatio: s.misses / s.reads, OriginLoads: uint64(s.loads)}
	if l.limit > 0 && !v.misses && !v.partial { // MONITOR alone does not show the misses of evicted keys
		s.hidden = 0
		now = l.rungs[ownSize].option(current, now, false, s)
	} else if s.hidden > closeEnough*s.reads {
		now.Range = &report.Range{Min: now.MissRatio, Max: min(now.MissRatio+s.hidden/s.reads, 1)}
	}
	now.Current = true
	list := []report.MemoryOption{now}
	const apart = 0.02 // a size nearer to the current one says nothing new
	for i := range l.rungs {
		r := &l.rungs[i]
		if bytes := l.bytes(r, v); r.room > 0 && !math.IsInf(bytes, 1) && math.Abs(bytes/current-1) > apart {
			list = append(list, r.option(bytes, now, v.partial, s))
		}
	}
	if v.partial {
		for i, o := range list {
			r := cmp.Or(o.Range, &report.Range{Min: o.MissRatio, Max: o.MissRatio})
			list[i].Range = &report.Range{Min: r.Min / readsFactor, Max: min(r.Max*(1+ghostError), 1)}
		}
	}
	slices.SortFunc(list, func(a, b report.MemoryOption) int { return cmp.Compare(a.Bytes, b.Bytes) })
	return list
}

func (r *rung) option(bytes float64, now report.MemoryOption, partial bool, s served) report.MemoryOption {
	from := r.older
	if s.warm && r.filled.reads > from.reads && s.allReads-r.filled.reads >= settledShare*(s.allReads-from.reads) {
		from = r.filled
	}
	reads, actual := max(s.allReads-from.reads, 1), s.misses/s.reads
	bound := func(change float64) float64 {
		if uint64(bytes) > now.Bytes && !s.holdsMore {
			return min(max(actual+change, 0), now.MissRatio)
		}
		return min(max(actual+change, now.MissRatio), 1)
	}
	change, mayHit, mayMiss := (r.total.misses-from.misses)/reads, 0.0, 0.0
	if s.warm {
		mayHit, mayMiss = (r.total.mayHit-from.mayHit)/reads, (r.total.mayMiss-from.mayMiss)/reads
	}
	margin := s.error
	if partial {
		margin += ghostError * math.Abs(change)
	}
	o := report.MemoryOption{Bytes: uint64(bytes), MissRatio: bound(change), OriginLoads: uint64(s.loads)}
	if o.MissRatio != actual {
		o.OriginLoads = whole(s.loads + (r.total.loads-from.loads)/reads*s.reads)
	}
	least, most := bound(change-mayHit-margin), min(bound(change+mayMiss+margin)+s.hidden/s.reads, 1)
	if most-least > closeEnough || partial && most > least {
		o.Range = &report.Range{Min: least, Max: most}
	}
	if o.Range != nil && mayHit+mayMiss > closeEnough/2 {
		// It fills no faster than it has so far.
		const leastLeft, longest = 0.25, 24 * 60 * 60
		o.WaitSeconds = math.Ceil(min(s.now.seconds()*max(r.room/max(r.used, 1)-1, leastLeft), longest))
	}
	return o
}

func whole(n float64) uint64 { return uint64(math.Round(max(n, 0))) }
