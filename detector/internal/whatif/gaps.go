package whatif

import (
	"cmp"
	"math"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// Where hits go unseen, the reads cannot be replayed. But every miss is reported, and the gap from a key's expiry to its next miss
// shows how often it is read. If reads come at random, a load after a gap g stands for 1 - (1 - 1/f) exp(-g / (f TTL)) loads under f
// times the TTL, on average and whatever the key's rate.

const (
	// gapError is how far off that change may be for reads that do not come at random.
	gapError = 0.2
	// A key that has been idle for gapMemory TTLs has no load to win or lose.
	gapMemory = 20
)

// gaps sums up the misses of a pattern.
type gaps struct {
	// misses counts all, and reloads those after an expiry. cut counts those of keys that were removed before their time.
	misses, reloads, cut float64
	// change is what each world adds to the misses, and doubt what it may add for keys whose past is not known.
	change, doubt [ttlWorlds]float64
	// variance is that of the number of reloads.
	variance float64
	// slow counts the misses after a long gap, and lateHits the hits that such keys still had after each shorter TTL.
	slow     float64
	lateHits [ownTTL]float64
	// overwrites counts the writes of keys that had not missed.
	overwrites float64
}

func changeAfter(gap, life millis, world int) float64 {
	f := factors[world]
	return (1/f - 1) * math.Exp(-float64(gap)/(f*float64(life)))
}

// glimpse handles an event in a view that lacks hits.
func (r *Replay) glimpse(k *key, s *study, e *collector.Event) {
	weight := float64(k.weight) * float64(e.Weight)
	switch {
	case e.Op == collector.OpExpired:
		k.facts |= wasExpired | known
		r.remove(k, s)
	case e.Op == collector.OpEvicted:
		r.evictedAt, k.used = r.now, r.now
		due := cmp.Or(k.real, r.now.plus(s.usualLife()))
		k.facts, k.real = k.facts|wasEvicted|known, 0
		for w := ttlWorlds; w < worlds; w++ {
			r.put(k, w, due)
		}
		r.makeRoom()
	case e.Op == collector.OpDelete:
		r.remove(k, s)
	case e.Op.Stores() && e.Flags&collector.Notified == 0:
		r.resize(k, footprint(r.model.NameBytes(e), e.Size, e.TTL > 0))
		if s.noteSize(k.size); e.Class != collector.ClassNull {
			s.noteLife(lifeOf(e.TTL))
			s.markers.add(0)
		} else {
			k.facts |= ownLife
			s.markers.add(1)
		}
		fallthrough
	case e.Op.Stores():
		if r.now.minus(k.written) > s.fillTimeout && !s.begins(r.now) {
			s.eachGaps(func(g *gaps) { g.overwrites += weight })
		}
		if r.now.minus(k.written) > s.fillTimeout {
			k.written, k.real = r.now, r.now.plus(s.usualLife())
		}
	case e.Op == collector.OpExpire && e.TTL > 0:
		s.noteLife(lifeOf(e.TTL))
	case !e.Op.IsRead() || e.Op == collector.OpInspect:
	case e.Outcome == collector.Miss:
		if e.Flags&collector.Sampled == 0 {
			r.glimpseMiss(k, s, weight)
		}
	case k.is(wasSlow) && !s.begins(r.now):
		for w := range ownTTL {
			if r.now.minus(k.written) > s.usualLife().times(factors[w]) {
				s.eachGaps(func(g *gaps) { g.lateHits[w] += weight })
			}
		}
	}
}

func (s *study) eachGaps(do func(*gaps)) {
	tallies := s.tallies.All()
	for i := range tallies {
		do(&tallies[i].gaps)
	}
}

// glimpseMiss takes a miss for a load, and its time for that of the fill. k.idle keeps the gap, for the misses that wait for the same fill.
func (r *Replay) glimpseMiss(k *key, s *study, weight float64) {
	life, age := s.usualLife(), r.now.minus(k.written)
	fresh := k.written == 0 || k.is(wasExpired|wasEvicted) || age > s.fillTimeout || k.real == 0
	dated, cut := k.written != 0, false
	if k.reads++; fresh {
		cut = dated && !k.is(wasExpired) && k.is(known)
		switch {
		case k.is(wasExpired) && dated && !k.is(ownLife):
			k.idle = age.minus(life.plus(s.loadTime))
		case k.is(wasExpired) && !dated: // it has expired within one TTL of the start
			k.idle, dated = r.now.minus(s.since.plus(life/2)), true
		default:
			k.idle = never
		}
		r.savedBySize(k, s, weight)
		r.remove(k, s)
		k.facts &^= wasExpired | wasEvicted | wasSlow | ownLife
		if k.written, k.real = r.now, r.now.plus(life); k.idle > life {
			k.facts |= wasSlow
		}
	}
	if k.used = r.now; s.begins(r.now) { // too many keys have a past that is not known
		return
	}
	s.eachGaps(func(g *gaps) {
		if g.misses += weight; cut {
			g.cut += weight
		} else if fresh && k.is(wasSlow) {
			g.slow += weight
		}
		if k.idle != never {
			g.reloads, g.variance = g.reloads+weight, g.variance+weight*weight
		}
		for w := range factors {
			if k.idle != never {
				g.change[w] += weight * changeAfter(k.idle, life, w)
			} else if !dated {
				g.doubt[w] += weight * changeAfter(r.now.minus(s.since), life, w)
			}
		}
	})
}

// savedBySize counts a miss as a hit in the larger caches, if they have kept the key since the server evicted it.
func (r *Replay) savedBySize(k *key, s *study, weight float64) {
	for i := range r.ladder.rungs {
		switch c := &r.ladder.rungs[i]; {
		case k.due[c.world] > r.now:
			c.count(-weight, s.isCache)
		case !c.full && k.written == 0 && !k.is(known) && r.evicting() && s.begins(r.now):
			c.total.mayHit += weight
		}
	}
}

func (s *study) estimateByGaps(world int, p *report.PatternStats, sliding bool, at watch) estimate {
	g, factor := &s.tallies.Window().gaps, factors[world]
	actual, misses := float64(p.OriginLoads), float64(p.Misses)
	// Each figure is a share of the misses.
	all := max(g.misses, 1)
	change, doubt := g.change[world]/all, g.doubt[world]/all
	const sigmas = 2
	margin := gapError*math.Abs(change) + sigmas*math.Abs(1/factor-1)*math.Sqrt(g.variance)/all/2
	low, high := change+min(doubt, 0)-margin, change+max(doubt, 0)+margin
	const likely = 0.25 // most keys that are first seen late are seldom read
	change += likely * doubt

	// Null markers expire too, and keep their own TTL. Without commands they show only as TTLs of another kind.
	others := min(2*s.markers.value, 1)
	if at.view.hitless && s.longest/2 > s.shortest {
		others = 1
	}
	change, low, high = change*(1-s.markers.value), min(low, low*(1-others)), max(high, high*(1-others))

	// A delete or an overwrite cuts a longer TTL short, and hides what a shorter one would cost.
	cuts := (g.cut + g.overwrites) / all
	if factor > 1 {
		kept := 1 / (1 + cuts*(factor-1))
		change, high = change*math.Sqrt(kept), high*kept*kept
	} else {
		late := g.slow * (1/factor - 1)
		if !at.view.hitless {
			late = min(late, g.lateHits[world])
		}
		change, high = change+cuts*(1/factor-1)/4, high+late/all+cuts*(1/factor-1) //nolint:mnd // most such keys go early
	}
	e := estimate{
		loads: actual * (1 + change), least: min(actual, misses) * (1 + low), most: max(actual, misses) * (1 + high),
		wait: s.wait(max(world, ownTTL+1), at.now),
	}
	switch {
	case factor > 1 && (sliding || s.wait(ownTTL+1, at.now) > 0):
		e.least, e.most = 0, max(actual, misses)
	case factor > 1:
		e.least, e.most = max(e.least, min(actual, misses)/factor*(1-gapError)), min(e.most, max(actual, misses))
	case sliding || s.wait(ownTTL+1, at.now) > 0:
		e.least, e.most = min(actual, misses), max(float64(p.Reads), e.most, misses/factor)
	default:
		e.least = max(e.least, min(actual, misses))
	}
	e.loads = min(max(e.loads, e.least), e.most)

	// Each load that stores something takes memory for one TTL.
	held := at.scale * s.size.value * float64(p.Fills) * float64(s.usualLife()) / float64(max(at.window, 1))
	if p.Stored != nil {
		held = float64(p.Stored.Bytes - min(p.Stored.BytesWithoutTTL, p.Stored.Bytes))
	}
	e.bytes = min(held*max(1+(factor*(1+change)-1)/(1+cuts*factor), 0), max(at.room, held))
	e.more = e.bytes - held
	return e
}
