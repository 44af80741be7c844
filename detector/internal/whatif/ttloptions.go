package whatif

import (
	"cmp"
	"math"

	"github.com/drover/drover/report"
)

// watch is how the replay stands when a report is made.
type watch struct {
	view *view
	// now is the time of the latest sweep, and window the span of the report.
	now, window millis
	// scale turns estimated sizes into the server's bytes.
	scale float64
	// room is the most memory that keys can take.
	room float64
	// error is the share of all events that were lost.
	error float64
	// reads are those of the pattern at hand since its study began.
	reads float64
}

// estimate is a pattern's loads and memory under one TTL.
type estimate struct {
	loads, least, most float64
	bytes, more        float64
	wait               millis
}

// ttlOptions returns nothing for a pattern that has shown no TTL.
func (s *study) ttlOptions(p *report.PatternStats, sliding bool, at watch) []report.TTLOption {
	if s.life.n == 0 {
		return nil
	}
	// The report's mean rests on all writes, but counts those of markers too.
	const agrees = 0.1
	ttl := s.usualLife().seconds()
	if s.meanTTL = cmp.Or(p.TTL.Mean, s.meanTTL, ttl); s.shortest != s.longest && math.Abs(p.TTL.Mean/ttl-1) < agrees || s.longest >= never-1 {
		ttl = s.meanTTL
	}
	options := make([]report.TTLOption, 0, ttlWorlds-1)
	for w, factor := range factors {
		if w == ownTTL {
			continue
		}
		var e estimate
		if at.view.partial {
			e = s.estimateByGaps(w, p, sliding, at)
		} else {
			e = s.estimate(w, p, sliding, at)
		}
		e.widen(float64(p.OriginLoads), at)
		if e.most += s.hiddenLoads(p, at.view); !at.view.hitless {
			e.most = min(e.most, float64(max(p.Reads, p.OriginLoads)))
		}
		o := report.TTLOption{
			TTLSeconds: factor * ttl, OriginLoads: whole(e.loads), Bytes: whole(e.bytes), MoreBytes: int64(math.Round(e.more)),
			WaitSeconds: math.Ceil(e.wait.seconds()),
		}
		const narrow = 0.05
		if e.most-e.least > narrow*e.loads || at.view.partial {
			o.Range = &report.Range{Min: math.Floor(min(e.least, e.loads)), Max: math.Ceil(max(e.most, e.loads))}
		}
		options = append(options, o)
	}
	return options
}

// widen allows for lost events, and for a longer TTL whose keys would not fit in the server's memory.
func (e *estimate) widen(actual float64, at watch) {
	if spare := at.view.spare(); e.more > spare && e.most < actual {
		e.most += (actual - e.most) * (1 - spare/e.more) * min(2*e.more/e.bytes, 1)
	}
	e.least, e.most = e.least*(1-at.error), e.most*(1+at.error)
}

// wait returns how long it takes until no key from before the watch can matter in a world.
func (s *study) wait(world int, now millis) millis {
	return s.since.plus(s.usualLife().times(factors[world])).minus(now)
}

// estimate is for a view of all commands.
func (s *study) estimate(world int, p *report.PatternStats, sliding bool, at watch) estimate {
	t, actual, fills := s.tallies.Window(), float64(p.OriginLoads), float64(p.Fills)
	share := max(float64(p.Reads)/(at.reads+1), 1) // of the tally, that the report's window is; the replay may have begun anew within that
	if span := at.now.minus(max(t.from, s.since)); t.from != 0 || span > at.window {
		share = float64(at.window) / float64(max(span, 1))
	}
	own, other := share*s.loads(ownTTL), share*s.loads(world)
	warm := t.from == 0 && s.mayBeWarm(at.now)

	// The sample is off by about as much under any TTL, and the real fills show by how much.
	const sigmas = 3
	scale, byChance := (fills+1)/(own+1), sigmas*math.Sqrt(t.variance)/max(t.loads[ownTTL], 1)
	sampleScale := min(max(scale, 1-byChance), 1+byChance)
	e := estimate{loads: max(actual+(other-own)*scale, actual-fills), wait: s.wait(world, at.now)}
	if warm { // the real fills also differ by when the old keys happened to expire
		if e.wait = s.wait(max(world, ownTTL), at.now); s.wait(ownTTL, at.now) > 0 {
			sampleScale = 1
		}
		e.loads = actual - fills + other*sampleScale
	}
	if e.loads = min(e.loads, max(float64(p.Reads), actual)); world > ownTTL {
		e.loads = min(e.loads, actual)
	} else {
		e.loads = max(e.loads, actual)
	}
	e.least, e.most = e.loads, e.loads

	bytesScale := at.scale * sampleScale
	held := bytesScale * s.bytes(ownTTL, at.now)
	e.bytes = min(bytesScale*s.bytes(world, at.now), max(at.room, held))
	e.more = e.bytes - held

	if warm && (e.wait > 0 || !s.warm()) {
		e.least, e.most = bounds(world, p, sliding, s.usualLife(), at.window)
		if world > ownTTL && s.wait(ownTTL, at.now) > 0 { // what a longer TTL saves has had no time to show
			e.loads = actual
		}
		e.loads, e.wait = min(max(e.loads, e.least), e.most), max(e.wait, second)
	}
	return e
}

// bounds returns the least and the most loads under another TTL, however the reads fall.
func bounds(world int, p *report.PatternStats, sliding bool, life, window millis) (least, most float64) {
	actual, fills, factor := float64(p.OriginLoads), float64(p.Fills), factors[world]
	switch {
	case factor > 1 && (sliding || window < life.times(factor)): // the window may hold a wave that would come at another time
		return actual - fills, actual
	case factor > 1:
		return actual - fills + fills/factor, actual
	}
	perKey := 1 + float64(window)/float64(life.times(factor)+1)
	return actual, max(min(actual+perKey*float64(p.DistinctKeys), float64(p.Reads)), actual)
}
