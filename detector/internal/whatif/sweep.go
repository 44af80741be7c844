package whatif

import (
	"time"

	"github.com/drover/drover/detector/internal/model"
)

const (
	// The clock is moved back by half when it reaches lateClock, after 24 days.
	lateClock millis = 1 << 31
	// A sweep is slow, so where no report is shown on the way, each comes a sweepGrowth part later than the one before.
	sweepGrowth = 8
	// forgetAfter is how long a key that is in no world is kept, if its pattern has no TTL to go by.
	forgetAfter = 60 * second
	// A pattern whose keys in the sample have fallen to a starved part, as after a scan, begins again.
	starved = 16
)

// sweeps says when all keys were last gone through, and when the ladder's window last began.
type sweeps struct{ at, rotatedAt millis }

// Review does the work of the step that ends at the given time.
func (r *Replay) Review(at model.Time) {
	if r.now == 0 {
		return
	}
	v, up := viewOf(&r.model.Sources)
	if up && (v.partial != r.view.partial || v.limit != r.view.limit || v.policy != r.view.policy) {
		r.Restart()
		return
	} else if up {
		r.view = v
	}
	r.setClock()
	pause := r.now / sweepGrowth
	if r.model.Config.Window > 0 || r.view.used > 0 {
		pause = 0
	}
	if r.model.Ending || r.model.Every(time.Second, at) && r.now.minus(r.sweeps.at) >= pause {
		r.sweep()
	}
}

// sweep takes stock of all keys, and frees those that no longer matter.
func (r *Replay) sweep() {
	for p := range r.model.Patterns() {
		s := r.studies.Of(p)
		if s.stock, s.keys, s.unsure = (stock{}), 0, s.presumed; s.since != 0 {
			s.learn(p, r.now)
			s.pauses.review()
		}
	}
	var keys, bytes, lasting float64
	r.model.Watch.Unmark()
	for k := range r.sample.all {
		s := r.studies.Of(r.patternOf(k))
		if !r.tidy(k, s) {
			r.drop(k)
			continue
		}
		r.model.Watch.Mark(k.hash)
		s.keys++
		if s.weigh(k, r.now); k.real > r.now || k.is(supposed) && k.inDoubt() && s.begins(r.now) {
			keys, bytes = keys+float64(k.weight), bytes+k.bytes()
		}
		if k.real == never {
			lasting += float64(k.weight)
		}
	}
	if r.view.partial {
		keys, bytes = 0, 0
	}
	r.ladder.calibrate(&r.view, keys, bytes, lasting, r.lastingSize.value)
	r.ladder.climb(&r.view, &r.sample, r.evicting())
	r.makeRoom()

	window := millisOf(r.model.Config.Window)
	for p := range r.model.Patterns() {
		if s := r.studies.Of(p); window > 0 && s.keys*starved < s.keysBefore {
			r.restartPattern(p)
		} else if s.since != 0 {
			s.close(r.now, r.now-r.sweeps.at, window)
		}
	}
	if r.sweeps.at = r.now; window > 0 && r.now.minus(r.sweeps.rotatedAt) >= window {
		r.sweeps.rotatedAt = r.now
		r.ladder.rotate(r.reads(), r.now)
	}
	if r.now >= lateClock {
		r.shift(r.now - lateClock/2)
	}
}

// tidy takes a key out of the caches in which it has expired, and reports whether it still matters.
func (r *Replay) tidy(k *key, s *study) bool {
	if !r.view.partial {
		r.lapse(k, s)
	}
	if k.is(inherited|supposed) && !k.is(measured) && s.size.n > 0 {
		r.resize(k, uint32(s.size.value))
	}
	present := k.real > r.now || k.is(undated) && s.begins(r.now)
	for w, due := range k.due {
		if present = present || due > r.now; due != 0 && due <= r.now.minus(s.fillTimeout) {
			r.put(k, w, 0)
		}
	}
	keep := forgetAfter
	if r.view.partial {
		keep = max(keep, s.longest.times(gapMemory))
	}
	return present || r.now.minus(k.used) < keep || s.needsFirstRead(k, r.now)
}

func (r *Replay) drop(k *key) {
	for w := ttlWorlds; w < worlds; w++ {
		r.put(k, w, 0)
	}
	r.sample.remove(k)
}

func (r *Replay) restartPattern(p *model.Pattern) {
	for k := range r.sample.all {
		if k.pattern == p.ID {
			r.drop(k)
		}
	}
	*r.studies.Of(p) = study{}
	p.SetWatchShare(1)
}

// shift moves the clock back.
func (r *Replay) shift(by millis) {
	for k := range r.sample.all {
		k.shift(by)
	}
	for p := range r.model.Patterns() {
		s := r.studies.Of(p)
		shift(by, &s.since, &s.rotatedAt)
		for i := range s.tallies.All() {
			shift(by, &s.tallies.All()[i].from)
		}
	}
	r.origin = r.origin.Add(time.Duration(by) * time.Millisecond)
	shift(by, &r.now, &r.evictedAt, &r.sweeps.at, &r.sweeps.rotatedAt)
}
