package detector

import (
	"cmp"
	"math"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// waveOnset is the span within which a wave's first keys must be reloaded.
	waveOnset = 5 * time.Second
	maxWave   = 45 * time.Second
)

// waveState looks for a synchronized expiry in one pattern.
type waveState struct {
	// reloads counts the keys that were filled again after they expired; undated counts those among
	// them whose TTL had not been seen; loads counts all their fills.
	reloads, undated, loads series
	newTTLs, sizes          spread
	lastReload              instant
	nextCheck, lastEnd      instant

	forecasts []Forecast

	incident *incident
	// countedTo is how far the open incident has been counted.
	countedTo                instant
	usualReloads, usualFills float64
	peak                     uint64
}

func (w *waveState) noteReload(k *keyState, e *collector.Event, now instant) {
	w.reloads.Add(now, uint64(e.Weight))
	if k.deadline == 0 {
		w.undated.Add(now, uint64(e.Weight))
	}
	if e.TTL > 0 {
		w.newTTLs.add(e.TTL.Seconds())
	}
	w.lastReload = now
}

// reviewWave opens, follows and ends a pattern's wave. It reports whether to look again soon.
func (d *Detector) reviewWave(p *pattern, at instant) bool {
	w := &p.wave
	recent := at.Sub(w.lastReload) < waveOnset
	if w.incident == nil && recent && (at >= w.nextCheck || d.ending) && p != d.patterns.overflow {
		d.lookForWave(p, at)
	}
	if w.incident != nil {
		d.followWave(p, at)
	}
	return w.incident != nil || recent && w.reloads.Sum(at.Add(-waveOnset), at) >= uint64(p.thresholds.WaveKeys)
}

func (d *Detector) lookForWave(p *pattern, at instant) {
	w, minKeys := &p.wave, p.thresholds.WaveKeys
	from := max(at.Add(-waveOnset), w.lastEnd)
	if w.reloads.Sum(from, at) < uint64(minKeys) || p.isMarker || p.habits.otherUse() {
		return
	}
	if d.sampling() && at.Sub(p.sample.lastFill) > waveOnset && !p.isCache() {
		return // misses alone, which a rate limiter has too
	}
	peak := w.reloads.Peak(from, at, step)
	earlier, _ := p.usualRate(&w.reloads, from)
	start := w.reloads.Onset(from, at, max(peak/5, uint64(2*earlier*step.Seconds()), 1))
	usual, _ := p.usualRate(&w.reloads, start)
	reloads := float64(w.reloads.Sum(start, at))
	if reloads-usual*at.Sub(start).Seconds()/2 < float64(minKeys) || float64(peak) < 2*usual*step.Seconds() {
		return
	}
	w.nextCheck = at.Add(2 * step)

	p.deadlines.prune(d.now)
	c, found := findCohort(p.deadlines.sorted(), max(start.Add(-lapseMemory), w.lastEnd), at, at.Sub(d.since), minKeys)
	cause := CauseExpiry
	if turned := p.slots.turnedAt; p.slots.known() && turned > w.lastEnd && start.Sub(turned) < turnWindow+p.loadTimes.slow {
		c, found, cause = cohort{start: turned}, true, CauseSlotRollover
	} else if !found {
		if 2*float64(w.undated.Sum(start, at)) < reloads || !p.surgesWithoutJitter(start, at) {
			return
		}
		if usualFills, _ := p.usualRate(&p.history.firstFills, start); p.habits.hitsUnseen && !d.outgrowsTraffic(reloads/at.Sub(start).Seconds(), 3*usualFills, start, at) {
			return
		}
		if d.avalanche.presumed || d.presumeStorm(p, start, at, max(reloads*w.sizes.mean(), 1)) {
			w.lastEnd = at
			return
		}
		c.ttl = time.Duration(w.newTTLs.mean() * float64(time.Second))
	}

	began := start.Add(-p.loadTimes.typical())
	if found && c.start > began.Add(-time.Second) && c.start < start.Add(step) {
		began = c.start
	}
	w.incident = d.newIncident(SynchronizedExpiry, p, nil, began)
	w.incident.Cause, w.incident.TTLSeconds, w.incident.JitterSeconds = cause, c.ttl.Seconds(), c.jitter.Seconds()
	if c.jitter > step {
		w.incident.Defence = NarrowJitter
	}
	w.countedTo, w.peak, w.usualReloads = start, 0, usual
	w.usualFills, _ = p.usualRate(&p.history.fills, start)
	d.countWave(p, at)
	d.open(w.incident)
}

// surgesWithoutJitter judges a wave of keys that were written before the watch began, from the
// reloads alone.
func (p *pattern) surgesWithoutJitter(start, at instant) bool {
	w, h := &p.wave, &p.history
	usualFills, known := p.usualRate(&h.firstFills, start)
	usualReads, _ := p.usualRate(&h.reads, start)
	reloads, reads := float64(w.reloads.Sum(start, at)), float64(h.reads.Sum(start, at))
	if !known || reloads < 4*usualFills*at.Sub(start).Seconds() {
		return false
	}
	if reloads*usualReads < 3*usualFills*reads && !p.habits.hitsUnseen {
		return false // more traffic, with the same share of misses
	}
	// A wave begins at full height. Keys that expire unread and pile up give a slow ramp.
	rise := time.Second
	if p.habits.hitsUnseen {
		// No TTL is ever seen, so a wave with a little jitter must pass here too. That takes a longer calm before it.
		if rise *= 2; start.Sub(p.firstSeen) < rise+time.Second {
			return false
		}
	}
	if 2*w.reloads.Sum(start, min(start.Add(rise+p.loadTimes.typical()), at)) < w.reloads.Peak(start, at, time.Second) ||
		4*w.reloads.Sum(start.Add(-rise), start) > w.reloads.Sum(start, start.Add(rise)) {
		return false
	}
	// Jitter gives a plateau. If the reloads have jitter, so had the keys, unless the surge is brief.
	if w.newTTLs.width() > max(w.newTTLs.mean()/jitteredWaveConcentration, 1) {
		return 4*w.reloads.Sum(at.Add(-time.Second), at) < w.reloads.Peak(start, at, time.Second)
	}
	return true
}

func (d *Detector) countWave(p *pattern, at instant) {
	w := &p.wave
	for ; w.countedTo < at; w.countedTo = w.countedTo.Add(step) {
		from, to := w.countedTo, w.countedTo.Add(step)
		// Without notifications, some reloads cannot be told from first fills.
		extraFills := float64(p.history.fills.Sum(from, to)) - w.usualFills*step.Seconds()
		loads := w.loads.Sum(from, to)
		if !d.sources.seeMisses() && extraFills > float64(loads) {
			loads = uint64(extraFills)
		}
		w.incident.DistinctKeys += w.reloads.Sum(from, to)
		w.incident.Misses += p.history.misses.Sum(from, to)
		d.addLoads(w.incident, from, loads)
		w.peak = max(w.peak, w.reloads.Sum(to.Add(-time.Second), to))
	}
	w.incident.LoadSeconds = p.loadTimes.typical().Seconds()
}

func (d *Detector) followWave(p *pattern, at instant) {
	w := &p.wave
	d.countWave(p, at)
	lately := float64(w.reloads.Sum(at.Add(-time.Second), at))
	ebb := max(float64(p.thresholds.WaveKeys)/20, 1.5*w.usualReloads, float64(w.peak)/50)
	longest := maxWave
	if period := cmp.Or(w.incident.TTLSeconds, w.incident.SlotSeconds); period > 0 {
		longest = min(longest, time.Duration(period*float64(time.Second))-2*step)
	}
	// An origin that stalls under the wave pauses the fills, but their misses are still waiting.
	since := at.Add(-waveOnset)
	waiting := float64(p.history.misses.Sum(since, at)) - float64(p.history.fills.Sum(since, at)+p.scan.absent.Sum(since, at))
	stalled := waiting > float64(p.thresholds.WaveKeys)/10 && at.Sub(w.lastReload) < waveOnset/2
	if lately < ebb && !stalled || at.Sub(w.incident.start) >= longest || d.ending {
		d.end(w.incident, w.lastReload)
		w.incident, w.lastEnd = nil, at
	}
}

// spread is the mean and variance of the latest hundred or so values.
type spread struct{ n, sum, squares float64 }

func (s *spread) add(x float64) {
	const keep = 0.99
	s.n, s.sum, s.squares = keep*s.n+1, keep*s.sum+x, keep*s.squares+x*x
}

func (s *spread) mean() float64 { return s.sum / max(s.n, 1) }

// width is that of the uniform distribution with the same variance.
func (s *spread) width() float64 {
	return math.Sqrt(12 * max(s.squares/max(s.n, 1)-s.mean()*s.mean(), 0))
}
