package detector

import (
	"cmp"
	"math"
	"time"
)

const (
	// A hot key cools once it has stayed below this share of the threshold for coolingTime, so that
	// a rate near the threshold is one incident.
	stillHot    = 0.8
	coolingTime = 3 * time.Second
)

// hotRun is a run of seconds in which a key was hot.
type hotRun struct {
	start, lastHot instant
	reads, writes  uint64
	peak           uint64
	// scripts counts the writes that were scripts whose inside is not seen.
	scripts  uint64
	seconds  int
	incident *incident
}

// reviewHeat judges the second of a key's traffic that ends at the given time.
func (d *Detector) reviewHeat(t *trackedKey, at instant) {
	run, rate := &t.hot, max(t.reads, t.writes)
	if t.samples > 0 || t.estimate.samples > 0 {
		rate = t.estimate.add(rate, t.samples, run.incident == nil)
	}
	if run.start == 0 && rate < uint64(d.tracked.lowestBar) {
		run.scripts = 0
		return
	}
	thresholds := d.lastPatternOf(t).thresholds
	bar := thresholds.HotKeyRate
	if run.incident != nil {
		bar *= stillHot
	}
	switch {
	case float64(rate) >= bar:
		if run.start == 0 {
			// The run most likely began within the second before, at the same rate.
			share := min(float64(max(t.lastReads, t.lastWrites))/float64(rate), 1)
			run.start = max(at.Add(-time.Duration((1+share)*float64(time.Second))), d.since)
			if t.estimate.samples > 0 { // the evidence has taken a while to gather
				run.start = max(at.Add(-time.Duration(t.estimate.seconds*float64(time.Second))), d.since)
			}
			run.reads, run.writes = t.lastReads, t.lastWrites
		}
		run.seconds++
		run.lastHot = at
		if t.estimate.samples > 0 {
			run.peak = max(run.peak, uint64(d.estimatedRate(t)))
		} else {
			run.peak = max(run.peak, t.reads+t.writes)
		}
	case run.incident == nil:
		*run = hotRun{}
		return
	case at.Sub(run.lastHot) <= time.Second && run.lastHot%instant(time.Second) == 0:
		share := min(float64(rate)/float64(run.peak), 0.999)
		run.lastHot = run.lastHot.Add(time.Duration(share*float64(time.Second)) + 1)
	}
	run.reads += t.reads
	run.writes += t.writes

	opening := run.incident == nil && time.Duration(run.seconds)*time.Second >= thresholds.HotKeyFor
	if opening {
		run.incident = d.newIncident(HotKey, d.patternOf(t), t, run.start)
	}
	in := run.incident
	if in == nil {
		return
	}
	if at.Sub(run.lastHot) < time.Second {
		in.Reads, in.Writes, in.PeakRate = run.reads, run.writes, float64(run.peak)
		in.Scripted = 4*run.scripts > run.reads+run.writes
	}
	if opening {
		in.TTLSeconds = t.state.ttl().Seconds()
		d.open(in)
	}
	if at.Sub(run.lastHot) >= coolingTime || d.ending {
		d.end(in, min(run.lastHot, t.state.seenAt))
		*run = hotRun{}
	}
}

// rateEstimate is a key's rate over the last few seconds. One second of windows holds too few samples.
type rateEstimate struct{ count, samples, seconds float64 }

func (e *rateEstimate) rate() float64 { return e.count / e.seconds }

// add takes in a second, and returns the rate: if cautious, one that it is very likely to exceed.
func (e *rateEstimate) add(count uint64, samples uint32, cautious bool) uint64 {
	const keep = 0.85
	if samples == 0 && count > 0 { // it is counted in full again
		*e = rateEstimate{}
		return count
	}
	e.count, e.samples, e.seconds = keep*e.count+float64(count), keep*e.samples+float64(samples), keep*e.seconds+1
	if cautious {
		return uint64(e.rate() * max(1-2/math.Sqrt(e.samples), 0))
	}
	return uint64(e.rate())
}

// estimatedRate is a sampled key's commands a second. Chance must not take it above the node's own count.
func (d *Detector) estimatedRate(t *trackedKey) float64 {
	return min(t.estimate.rate(), cmp.Or(d.sources.stateOf(t.node).CommandRate, math.MaxFloat64))
}
