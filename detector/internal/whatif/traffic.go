package whatif

import (
	"cmp"
	"math"
	"slices"

	"github.com/drover/drover/collector"
)

// Here the commands on one key become what happens to it in each world. The reads and the application's own writes are the same in
// all. A fill is not: it takes place only where the key was missing, and there a read that the server answered leads to one too.

// sameWrite is the span within which several commands store one value.
const sameWrite millis = 100

func (r *Replay) replay(k *key, s *study, e *collector.Event, by verdict) {
	r.lapse(k, s)
	switch e.Op {
	case collector.OpRead, collector.OpProbe:
		r.read(k, s, e)
	case collector.OpInspect:
		k.facts |= wasRead
	case collector.OpSet, collector.OpAdd, collector.OpUpdate:
		r.write(k, s, e, by)
	case collector.OpExpire:
		r.retime(k, s, e, by.marker)
	case collector.OpDelete:
		if by.lapsed {
			r.expireEarly(k, s)
		} else {
			r.remove(k, s)
			k.written = r.now
		}
	case collector.OpExpired:
		r.loseOnServer(k, s)
	case collector.OpEvicted:
		r.evict(k, s)
	default:
	}
	r.makeRoom()
	if k.soonest = k.real; k.waiting > 0 || r.view.policy.victims == leastFrequent {
		k.soonest = 0
	}
	dated := k.due[:]
	if k.is(undated) { // Replay.date will catch up on the rest
		dated = k.due[ttlWorlds:]
	}
	k.soonest = min(k.soonest, slices.Min(dated))
}

// put gives a key its deadline in a world.
func (r *Replay) put(k *key, world int, due millis) {
	if world < ttlWorlds {
		k.due[world] = due
	} else {
		r.ladder.rungs[world-ttlWorlds].hold(k, due)
	}
}

// lapse brings a key up to the present, with what has been learned of its pattern meanwhile.
func (r *Replay) lapse(k *key, s *study) {
	if k.is(undated) {
		r.date(k, s)
	}
	if k.real != 0 && k.real <= r.now {
		r.endValue(k, s, k.real)
	}
	if k.real == 0 && s.pauses.outlasted(k, r.now) {
		clear(k.due[:ttlWorlds])
	}
}

func (r *Replay) endValue(k *key, s *study, at millis) {
	if k.real != 0 && k.followed() {
		s.countValue(k, min(at, k.real).minus(k.written))
	}
	k.real = 0
}

func (r *Replay) read(k *key, s *study, e *collector.Event) {
	first, missed := k.reads == 0 && k.written == 0, e.Outcome == collector.Miss && e.Flags&collector.PartMissing == 0
	if first {
		if k.first, k.facts = r.now, k.facts|readFirst; s.begins(r.now) {
			s.early += float64(k.weight)
		}
	}
	if k.reads++; k.real != 0 && !k.is(inherited) || k.is(wasEvicted) {
		s.pauses.reads[stepOf(r.now.minus(k.used))]++
	}
	k.idle = r.now.minus(k.used)
	switch {
	case missed && k.real != 0 && r.now.minus(k.written) < sameWrite/2: // it was overtaken by the fill
	case missed:
		if k.real != 0 && !k.is(inherited) {
			r.evict(k, s)
		}
		if first {
			r.doubtMiss(k, s)
		}
		r.loseOnServer(k, s)
		r.await(k, s)
	case k.real != 0:
		r.hit(k, s)
	case e.Outcome == collector.Hit:
		if first {
			s.found += float64(k.weight)
		}
		r.inherit(k, s, r.now)
		r.hit(k, s)
	default:
		if first && !k.is(known) && s.begins(r.now) {
			k.facts |= undated
		}
		if r.await(k, s); k.inDoubt() && s.mayBeWarm(r.now) {
			r.suppose(k, s)
		}
	}
	r.use(k)
}

// use does what a command does to a key's standing with the eviction policy.
func (r *Replay) use(k *key) {
	if r.view.policy.victims == leastFrequent {
		draw := r.random.Float64()
		for i := range r.ladder.rungs {
			if c := &r.ladder.rungs[i]; k.due[c.world] > r.now && k.used != 0 && k.wrote>>c.world&1 == 0 {
				c.countUse(k, r.now, draw)
			}
		}
		if k.written != r.now {
			k.wrote = 0
		}
	}
	k.used = r.now
}

// await notes a read that a fill may follow.
func (r *Replay) await(k *key, s *study) {
	if k.is(wasEvicted) {
		s.pauses.lost[stepOf(k.idle)]++
	}
	if k.idle > s.fillTimeout || k.is(wasFilled) {
		k.waiting = 0
	}
	k.waiting, k.facts = min(k.waiting, math.MaxUint16-1)+1, k.facts&^(wasFilled|wasEvicted)
}

func (r *Replay) hit(k *key, s *study) {
	if k.facts |= wasRead; r.now.minus(k.written) > s.fillTimeout {
		k.waiting = 0
	}
	r.load(k, s)
}

// load fetches the key in the worlds that lack it.
func (r *Replay) load(k *key, s *study) {
	life := cmp.Or(k.life, s.usualLife())
	for w, due := range k.due {
		if due > r.now || w < ttlWorlds && k.is(undated) {
			continue
		}
		r.countLoad(k, s, w, 1)
		r.put(k, w, 0)
		r.put(k, w, r.now.plus(s.loadTime).plus(k.scaled(life, w)))
		k.wrote |= 1 << w
	}
}

// countLoad counts some absences that a world has and the server has not.
func (r *Replay) countLoad(k *key, s *study, world int, n float64) {
	if world >= ttlWorlds {
		r.ladder.rungs[world-ttlWorlds].count(float64(k.weight)*n, s.isCache)
		return
	}
	if s.countLoads(world, k, n*k.loadsPerAbsence()); k.absences == 0 {
		k.early[world] = uint8(min(float64(k.early[world])+n, math.MaxUint8))
	}
}

func (r *Replay) write(k *key, s *study, e *collector.Event, by verdict) {
	recent := k.real != 0 && r.now.minus(k.written) < s.fillTimeout
	switch {
	case e.Op == collector.OpUpdate:
		by.data = false
		r.store(k, s, e, by, everywhere)
	case e.Op == collector.OpAdd && k.real != 0 && r.now.minus(k.written) < sameWrite && !by.filled:
		r.resize(k, k.size+min(e.Size+partBytes, math.MaxUint32-k.size))
	case recent && k.is(wasFilled) && (k.waiting > 0 || by.filled):
		r.fillAgain(k, s, e)
	case by.filled || k.waiting > 0 && k.real == 0 && k.is(known) && r.now.minus(k.used) <= s.fillTimeout:
		r.fill(k, s, e, by)
	default:
		if k.real != 0 && k.is(wasRead) && !r.view.misses && r.now.minus(k.used) <= max(2*s.loadTime, sameWrite) {
			s.pauses.lost[stepOf(k.idle)]++ // it may have been evicted
		}
		if k.real != 0 && !k.is(inherited) && k.overwrites < math.MaxUint16 {
			k.overwrites++
		}
		k.waiting, k.facts = 0, k.facts&^wasFilled
		by.data = by.data && e.Flags&collector.IfAbsent == 0 // the write is itself the question, as with an idempotency key
		r.store(k, s, e, by, everywhere)
	}
}

const everywhere = 1<<worlds - 1

// fill stores a value in the worlds that lacked it when it was read.
func (r *Replay) fill(k *key, s *study, e *collector.Event, by verdict) {
	if k.inDoubt() && k.reads > 1 && r.now.minus(k.first) > s.fillTimeout { // its first read has hit
		if s.found += float64(k.weight); by.data {
			s.noteLife(lifeOf(e.TTL))
		}
		r.date(k, s)
	} else if k.is(inherited) && !r.view.misses { // it was rightly presumed to be there
		s.found += float64(k.weight)
	}
	if k.real != 0 { // nothing has told of the miss
		k.waiting = uint16(min(k.reads, math.MaxUint16))
	}
	r.loseOnServer(k, s)
	var missing uint16
	for w, due := range k.due {
		switch {
		case due <= k.used && w < ttlWorlds:
			missing |= 1 << w
			s.countLoads(w, k, 1)
		case due <= k.used:
			missing |= 1 << w
			r.put(k, w, 0)
		case w >= ttlWorlds:
			r.ladder.rungs[w-ttlWorlds].count(-float64(k.weight), s.isCache)
		}
		if due > k.used && s.sliding {
			r.put(k, w, r.now.plus(k.scaled(lifeOf(e.TTL), w)))
		}
	}
	if k.loads == math.MaxUint16 {
		k.loads, k.absences = k.loads/2, k.absences/2+1
	}
	k.absences, k.loads, k.waiting = k.absences+1, k.loads+1, max(k.waiting, 1)-1
	r.store(k, s, e, by, missing)
	k.facts |= wasFilled
}

// fillAgain counts a duplicate load.
func (r *Replay) fillAgain(k *key, s *study, e *collector.Event) {
	k.waiting, k.loads = max(k.waiting, 1)-1, min(k.loads, math.MaxUint16-1)+1
	for w := range k.due {
		wrote := k.wrote >> w & 1
		switch {
		case w >= ttlWorlds && wrote == 0:
			r.ladder.rungs[w-ttlWorlds].count(-float64(k.weight), s.isCache)
		case w < ttlWorlds && k.absences == 1:
			s.countLoads(w, k, float64(wrote+uint16(k.early[w])))
		case w < ttlWorlds:
			s.countLoads(w, k, float64(wrote))
		}
	}
	if k.written = r.now; e.TTL > 0 && e.Flags&collector.IfAbsent == 0 {
		r.setLife(k, lifeOf(e.TTL), k.wrote)
	}
}

// store writes a value on the server, and in some worlds.
func (r *Replay) store(k *key, s *study, e *collector.Event, by verdict, in uint16) {
	whole, life := e.Op == collector.OpSet, lifeOf(e.TTL)
	keepsTTL := e.TTL == 0 && (!whole || e.Flags&collector.KeepTTL != 0)
	takes := func(due millis) bool {
		if due > r.now {
			return !whole || e.Flags&collector.IfAbsent == 0
		}
		return !whole || e.Flags&collector.IfPresent == 0
	}
	if takes(k.real) {
		if whole || k.real == 0 {
			r.endValue(k, s, r.now)
			r.resize(k, footprint(by.name, e.Size, e.TTL > 0 || !whole))
			k.facts &^= inherited | isData | ownLife | wasRead | wasEvicted
			if s.noteSize(k.size); by.data {
				k.facts |= isData
			}
		} else if !by.data {
			k.facts &^= isData
		}
		if k.written = r.now; !keepsTTL || k.real == 0 {
			k.real, k.life = r.now.plus(life), life
			s.noteLifeOf(k, by.marker)
		}
	}
	k.facts, k.wrote = k.facts&^(undated|supposed)|known, 0
	for w, due := range k.due {
		if in>>w&1 != 0 && takes(due) && (!keepsTTL || due <= r.now) {
			k.wrote |= 1 << w
			r.put(k, w, r.now.plus(k.scaled(life, w)))
		}
	}
	r.use(k)
}

// noteLifeOf learns from a key's new TTL. That of a marker changes with the pattern's only if they are alike.
func (s *study) noteLifeOf(k *key, marker bool) {
	if !marker {
		s.noteLife(k.life)
	} else if k.life < s.shortest || k.life > s.longest {
		k.facts |= ownLife
	}
}

// retime handles EXPIRE and its like. One that belongs to a write takes place only where that did.
func (r *Replay) retime(k *key, s *study, e *collector.Event, marker bool) {
	life, in := lifeOf(e.TTL), uint16(everywhere)
	if k.real != 0 && !k.is(wasRead) && r.now.minus(k.written) < sameWrite && k.is(wasFilled) && !s.sliding {
		in = k.wrote
	}
	takes := func(due, wanted millis) bool {
		refused := e.Flags&collector.IfAbsent != 0 && due != never || e.Flags&collector.IfPresent != 0 && due == never ||
			e.Flags&collector.IfLonger != 0 && wanted <= due || e.Flags&collector.IfShorter != 0 && wanted >= due
		return due > r.now && !refused
	}
	if takes(k.real, r.now.plus(life)) {
		k.real, k.life, k.used = r.now.plus(life), life, r.now
		s.noteLifeOf(k, marker)
	} else if !k.is(known) && e.Flags&collector.IfAbsent == 0 {
		s.noteLife(life)
	}
	for w, due := range k.due {
		if wanted := r.now.plus(k.scaled(life, w)); in>>w&1 != 0 && takes(due, wanted) {
			r.put(k, w, wanted)
		}
	}
}

func (r *Replay) setLife(k *key, life millis, in uint16) {
	k.real, k.life = r.now.plus(life), life
	for w, due := range k.due {
		if in>>w&1 != 0 && due != 0 {
			r.put(k, w, r.now.plus(k.scaled(life, w)))
		}
	}
}

// remove takes a key out of all worlds.
func (r *Replay) remove(k *key, s *study) {
	r.endValue(k, s, r.now)
	for w := range k.due {
		r.put(k, w, 0)
	}
	k.facts, k.soonest = k.facts&^(undated|inherited)|known, 0
}

// expireEarly handles a library's delete of a value that it finds too old. Where the value is to live longer, there is no such delete.
func (r *Replay) expireEarly(k *key, s *study) {
	for w, due := range k.due {
		if due <= k.real {
			r.put(k, w, 0)
		}
	}
	r.loseOnServer(k, s)
	r.await(k, s)
}

// evict takes a key from the server, and from the worlds that are as short of memory.
func (r *Replay) evict(k *key, s *study) {
	if r.evictedAt = r.now; k.real != 0 && !k.is(inherited) {
		k.facts |= wasEvicted
	}
	r.endValue(k, s, r.now)
	clear(k.due[:ttlWorlds])
	k.facts = k.facts&^(undated|inherited) | known
}

// resize changes the memory that a key takes.
func (r *Replay) resize(k *key, size uint32) { r.reweigh(k, k.weight, size) }

func (r *Replay) reweigh(k *key, weight float32, size uint32) {
	before := k.bytes()
	if k.weight, k.size = weight, size; k.bytes() == before {
		return
	}
	for i := range r.ladder.rungs {
		if c := &r.ladder.rungs[i]; k.due[c.world] != 0 {
			c.used += k.bytes() - before
		}
	}
}
