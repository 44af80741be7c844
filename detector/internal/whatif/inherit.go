package whatif

import "cmp"

// A cache that was warm when the watch began holds values whose writes were not seen. In the worlds of other TTLs each key begins
// with a load, which study.weigh makes up for. In those of other sizes it is taken to be there, until the cache is full.

// inherit puts a value that was written unseen on the server. It was there at the given time.
func (r *Replay) inherit(k *key, s *study, at millis) {
	k.real, k.waiting = at.plus(cmp.Or(s.longest, never)), 0
	if k.facts |= known | inherited; s.life.n == 0 {
		k.facts |= undated
	}
	r.keepInSizes(k, k.real)
}

// suppose takes a key in doubt to be there, in the worlds of other sizes. Their reads cannot be caught up on later, as they push out
// other keys.
func (r *Replay) suppose(k *key, s *study) {
	if !k.is(supposed) {
		k.facts |= supposed
		r.keepInSizes(k, s.lastInherited())
	}
	r.load(k, s)
}

// keepInSizes puts a value from before the watch in the caches that may have kept it.
func (r *Replay) keepInSizes(k *key, due millis) {
	current := r.ladder.current(&r.view)
	for i := range r.ladder.rungs {
		c := &r.ladder.rungs[i]
		smaller := r.ladder.bytes(c, &r.view) < current || r.view.used == 0 && !r.evicting()
		if c.full && smaller || k.due[c.world] > r.now {
			continue
		}
		if c.hold(k, due); smaller {
			c.total.mayMiss += float64(k.weight)
		}
	}
}

// doubtMiss handles the first read of a key that a larger cache may have kept from before the watch.
func (r *Replay) doubtMiss(k *key, s *study) {
	if !s.begins(r.now) || !r.evicting() {
		return
	}
	for i := range r.ladder.rungs {
		if c := &r.ladder.rungs[i]; !c.full {
			c.total.mayHit += float64(k.weight)
		}
	}
}

// loseOnServer notes that the server lacks a key. If its value was inherited, that has now expired wherever it was kept.
func (r *Replay) loseOnServer(k *key, s *study) {
	if k.is(inherited) && k.real != 0 || k.is(supposed) {
		for w := ttlWorlds; w < worlds; w++ {
			due, loaded := k.due[w], k.wrote>>w&1 != 0
			if !loaded && (due == k.real || k.is(supposed) && (due == never || due <= s.lastInherited())) {
				r.put(k, w, 0)
			}
		}
	}
	r.endValue(k, s, r.now)
	k.facts = k.facts&^(inherited|undated|supposed) | known
}

// date catches up on a key's first reads, once it is known that they hit and what the pattern's TTL is. A read with no outcome
// has hit if no fill followed, and other keys have shown the cache to be warm; otherwise its id may not exist.
func (r *Replay) date(k *key, s *study) {
	if !k.is(known) {
		if r.now.minus(k.first) <= s.fillTimeout || s.life.n > 0 && !s.warm() && !s.sliding {
			return
		}
		r.inherit(k, s, s.since)
		s.presumed += float64(k.weight)
	}
	if s.life.n == 0 {
		return
	}
	k.facts, k.soonest = k.facts&^undated, 0
	if latest := k.used.plus(s.longest); k.real == never {
		for w := ttlWorlds; w < worlds; w++ {
			if k.due[w] == never {
				r.put(k, w, latest)
			}
		}
		k.real = latest
	}
	// Its reads are taken to have been evenly spread.
	span := k.used.minus(k.first)
	pause := span / millis(max(k.reads, 2)-1)
	for w := range ttlWorlds {
		life := k.scaled(cmp.Or(k.life, s.usualLife()), w).plus(s.loadTime)
		cycle := max(life.plus(pause/2), pause, 1)
		more := span / cycle
		if k.due[w] = (k.first + more*cycle).plus(life); s.sliding && pause < life {
			more, k.due[w] = 0, k.used.plus(life)
		}
		r.countLoad(k, s, w, float64(1+more))
	}
}
