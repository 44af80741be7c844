// Package hotkey finds the keys that take a sustained high rate of reads or writes.
package hotkey

import (
	"math"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Kind names this judge's incidents, and the evidence that it needs.
var Kind = judge.Kind{Name: report.HotKey, Needs: judge.Hits | judge.AllReaders | judge.CacheItself}

const (
	// A hot key cools once it has stayed below this share of the threshold for coolingTime, so that
	// a rate near the threshold is one incident.
	stillHot    = 0.8
	coolingTime = 3 * time.Second
	// A sampled key must be hot by cautionSigmas standard deviations before it is called so.
	cautionSigmas = 2
	// From one script in commandsPerScript, the incident says that its writes may be reads, since the fixes differ.
	commandsPerScript = 4
	// nearlyWhole keeps the end of a run inside its last second, so that it is not taken for a whole one.
	nearlyWhole = 0.999
)

// Judge finds hot keys.
type Judge struct {
	judge.Base
	runs model.PerKey[run]
}

// New returns a judge.
func New(base judge.Base) *Judge { return &Judge{Base: base} }

// run is a run of seconds in which a key was hot.
type run struct {
	start, lastHot eventtime.Time
	reads, writes  uint64
	peak           uint64
	// scriptsBefore is the key's count of scripts when the run began.
	scriptsBefore uint64
	seconds       int
	incident      *incident.Incident
}

// ReviewKey judges the second of a key's traffic that ends at the given time.
func (j *Judge) ReviewKey(t *model.TrackedKey, at eventtime.Time) (busy bool) {
	r := j.runs.Of(t)
	rate := rateOf(t, r.incident == nil)
	if r.start == 0 && rate < j.Model.LeastTrackedRate() {
		r.scriptsBefore = t.Scripts
		return false
	}
	thresholds := j.Model.LastPatternOf(t).Thresholds
	bar := thresholds.HotKeyRate
	if r.incident != nil {
		bar *= stillHot
	}
	switch {
	case float64(rate) >= bar:
		j.addHotSecond(r, t, rate, at)
	case r.incident == nil:
		*r = run{scriptsBefore: t.Scripts}
		return false
	case at.Sub(r.lastHot) <= time.Second && eventtime.IsWhole(r.lastHot, time.Second):
		share := min(float64(rate)/float64(r.peak), nearlyWhole)
		r.lastHot = r.lastHot.Add(time.Duration(share*float64(time.Second)) + 1)
	}
	r.reads += t.Reads
	r.writes += t.Writes

	opening := r.incident == nil && time.Duration(r.seconds)*time.Second >= thresholds.HotKeyFor
	if opening {
		r.incident = j.Incidents.OfKey(report.HotKey, t, r.start)
	}
	in := r.incident
	if in == nil {
		return false
	}
	if at.Sub(r.lastHot) < time.Second {
		in.Reads, in.Writes, in.PeakRate = r.reads, r.writes, float64(r.peak)
		in.Scripted = commandsPerScript*(t.Scripts-r.scriptsBefore) > r.reads+r.writes
	}
	if opening {
		in.TTLSeconds = t.Key.TTL().Seconds()
		j.Incidents.Open(in)
	}
	if at.Sub(r.lastHot) >= coolingTime || j.Model.Ending {
		j.Incidents.End(in, min(r.lastHot, t.Key.SeenAt()))
		*r = run{scriptsBefore: t.Scripts}
	}
	return r.incident != nil
}

// rateOf returns a key's reads or writes a second: if cautious, a rate that a sampled key is very likely to exceed.
func rateOf(t *model.TrackedKey, cautious bool) uint64 {
	switch e := &t.Estimate; {
	case e.Samples == 0:
		return max(t.Reads, t.Writes)
	case cautious:
		return uint64(e.Rate() * max(1-cautionSigmas/math.Sqrt(e.Samples), 0))
	default:
		return uint64(e.Rate())
	}
}

func (j *Judge) addHotSecond(r *run, t *model.TrackedKey, rate uint64, at eventtime.Time) {
	sampled := t.Estimate.Samples > 0
	if r.start == 0 {
		// The run most likely began within the second before, at the same rate.
		seconds := 1 + min(float64(max(t.LastReads, t.LastWrites))/float64(rate), 1)
		if sampled { // the evidence has taken a while to gather
			seconds = t.Estimate.Seconds
		}
		r.start = max(at.Add(-time.Duration(seconds*float64(time.Second))), j.Model.Since)
		r.reads, r.writes = t.LastReads, t.LastWrites
	}
	r.seconds, r.lastHot = r.seconds+1, at
	if sampled {
		r.peak = max(r.peak, uint64(j.Model.EstimatedRate(t)))
	} else {
		r.peak = max(r.peak, t.Reads+t.Writes)
	}
}
