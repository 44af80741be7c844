// Package hotkey finds the keys that take a sustained high rate of reads or writes.
package hotkey

import (
	"math"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/normal"
	"github.com/drover/drover/report"
)

// Kind names this judge's incidents, and the evidence that it needs.
var Kind = judge.Kind{Name: report.HotKey, Needs: judge.Hits | judge.AllReaders | judge.CacheItself}

const (
	// A hot key cools once it has stayed below stillWarm of the way from its normal to its bar for coolingTime. Below stillHot of it,
	// that takes as long as for a standing one, so that a rate near the threshold is one incident.
	stillHot, stillWarm = 0.8, 0.5
	coolingTime         = 3 * time.Second
	// A sampled key must be hot by cautionSigmas standard deviations before it is called so.
	cautionSigmas = 2
	// Its estimate takes sampledYouth seconds to reach its rate.
	sampledYouth = 3
	// From one script in commandsPerScript, the incident says that its writes may be reads, since the fixes differ.
	commandsPerScript = 4
	// nearlyWhole keeps the end of a run inside its last second, so that it is not taken for a whole one.
	nearlyWhole = 0.999
)

// Judge finds hot keys.
type Judge struct {
	judge.Base
	keys model.PerKey[state]
	days history
	// recalled holds the keys that were warm when the run before this one ended.
	recalled map[uint64]keyMemory
	// tail is the last second's reads of all the keys that are far from hot.
	tail float64
}

// state is that of one key.
type state struct {
	usual usual
	// fresh is its heat above the normal, and standing that which is normal.
	fresh, standing run
}

// New returns a judge.
func New(base judge.Base) *Judge { return &Judge{Base: base} }

// ForgetTimes drops the hours of the old clock.
func (j *Judge) ForgetTimes() { j.days, j.recalled = history{}, nil }

// run is a run of seconds in which a key was hot.
type run struct {
	start, lastHot, lastWarm eventtime.Time
	reads, writes            uint64
	peak                     uint64
	// scriptsBefore is the key's count of scripts when the run began.
	scriptsBefore uint64
	seconds       int
	incident      *incident.Incident
}

// Review measures the traffic that hot keys are held against.
func (j *Judge) Review(at eventtime.Time) {
	m := j.Model
	if !m.Every(time.Second, at) {
		return
	}
	j.tail = float64(eventtime.LastSecond(&m.History.Reads, at))
	for t := range m.TrackedKeys {
		warm, _ := j.readsOf(t)
		j.tail -= warm
	}
}

// readsOf returns a key's part of the cache's reads in this second, as that of a warm key or as part of the tail.
func (j *Judge) readsOf(t *model.TrackedKey) (warm, inTail float64) {
	switch p, reads := j.Model.LastPatternOf(t), float64(t.Reads); {
	case !p.MayBeCache():
		return 0, 0
	case reads >= stillWarm*p.Thresholds.HotKeyRate:
		return reads, 0
	default:
		return 0, reads
	}
}

// ReviewKey judges the second of a key's traffic that ends at the given time.
func (j *Judge) ReviewKey(t *model.TrackedKey, at eventtime.Time) (busy bool) {
	s, threshold := j.keys.Of(t), j.Model.LastPatternOf(t).Thresholds.HotKeyRate
	young := t.Seconds <= 1 || t.Estimate.Samples > 0 && t.Seconds <= sampledYouth
	if young {
		s.usual.begin(j.Model, t, j.recalled[identity(j.Model, t)])
	}
	_, own := j.readsOf(t)
	if s.usual.follow(j.tail-own, threshold); s.standing.incident != nil {
		j.followStanding(s, t, threshold, at)
	}
	j.followFresh(s, t, threshold, at)
	if s.fresh.incident == nil && !young {
		s.usual.learn(float64(rateOf(t, 0)), j.tail-own, threshold, s.standing.incident != nil)
	}
	for _, in := range [...]*incident.Incident{s.fresh.incident, s.standing.incident} {
		if in != nil {
			in.CurrentRate = float64(rateOf(t, 0))
		}
	}
	if !young && min(s.usual.Rate(), float64(rateOf(t, 0))) >= stillWarm*threshold {
		j.days.note(j.Model, t, at, s.usual.Rate())
	}
	return s.fresh.incident != nil || s.standing.incident != nil
}

func (j *Judge) followFresh(s *state, t *model.TrackedKey, bar float64, at eventtime.Time) {
	r, rate, floor := &s.fresh, rateOf(t, -cautionSigmas), 0.0
	if s.standing.incident != nil || r.incident != nil {
		bar, floor = max(bar, s.usual.ceiling()), s.usual.expected()
	}
	if r.incident != nil {
		if rate = rateOf(t, 0); float64(rate) >= floor+stillWarm*(bar-floor) {
			r.lastWarm = at
		}
		bar = floor + stillHot*(bar-floor)
	}
	if float64(rate) < bar && r.incident == nil {
		*r = run{scriptsBefore: t.Scripts}
		return
	}
	j.addSecond(r, t, rate, float64(rate) >= bar, at)
	switch in := r.incident; {
	case in == nil:
		if time.Duration(r.seconds)*time.Second >= j.Model.LastPatternOf(t).Thresholds.HotKeyFor {
			j.open(s, t, float64(rate), at)
		}
	case at.Sub(r.lastWarm) >= coolingTime || at.Sub(r.lastHot) >= normal.Linger || j.Model.Ending:
		j.end(r, t)
	case at.Sub(in.Began) >= normal.Settled:
		s.usual.accept(max(t.MeanReads, t.WriteRate), time.Minute)
		j.end(r, t)
	}
}

func (j *Judge) open(s *state, t *model.TrackedKey, rate float64, at eventtime.Time) {
	r, in := &s.fresh, j.Incidents.OfKey(report.HotKey, t, s.fresh.start)
	if days := j.days.of(j.Model, t); rate > s.usual.ceiling() && days != nil && days.Cover(at, rate, s.standing.incident != nil) {
		s.usual.accept(rate, 0) // it is as hot at this time of every day
		if s.standing.incident != nil {
			*r = run{scriptsBefore: t.Scripts}
			return
		}
	}
	if in.Standing = s.standing.incident == nil && rate <= s.usual.ceiling(); in.Standing {
		s.standing, *r, r = *r, run{scriptsBefore: t.Scripts}, &s.standing
	}
	if s.standing.incident != nil || in.Standing {
		in.NormalRate = s.usual.Rate()
	}
	r.incident, r.lastWarm, in.TTLSeconds = in, at, t.Key.TTL().Seconds()
	r.describe(t)
	if j.Incidents.Open(in); j.Model.Ending {
		j.end(r, t)
	}
}

func (j *Judge) followStanding(s *state, t *model.TrackedKey, threshold float64, at eventtime.Time) {
	r, rate := &s.standing, rateOf(t, 0)
	if s.fresh.start == 0 {
		j.addSecond(r, t, rate, float64(rate) >= stillHot*threshold, at)
	} else {
		r.lastHot = at
	}
	r.incident.NormalRate = s.usual.Rate()
	if at.Sub(r.lastHot) >= normal.Linger || j.Model.Ending {
		j.end(r, t)
	}
}

func (j *Judge) end(r *run, t *model.TrackedKey) {
	j.Incidents.End(r.incident, min(r.lastHot, t.Key.SeenAt()))
	*r = run{scriptsBefore: t.Scripts}
}

func (j *Judge) addSecond(r *run, t *model.TrackedKey, rate uint64, hot bool, at eventtime.Time) {
	if hot {
		j.addHotSecond(r, t, rate, at)
	} else if at.Sub(r.lastHot) <= time.Second && eventtime.IsWhole(r.lastHot, time.Second) {
		share := min(float64(rate)/float64(r.peak), nearlyWhole)
		r.lastHot = r.lastHot.Add(time.Duration(share*float64(time.Second)) + 1)
	}
	r.reads, r.writes = r.reads+t.Reads, r.writes+t.Writes
	if r.incident != nil && at.Sub(r.lastHot) < time.Second {
		r.describe(t)
	}
}

func (r *run) describe(t *model.TrackedKey) {
	in := r.incident
	in.Reads, in.Writes, in.PeakRate = r.reads, r.writes, float64(r.peak)
	in.Scripted = commandsPerScript*(t.Scripts-r.scriptsBefore) > r.reads+r.writes
}

// rateOf returns a key's reads or writes a second: if it is sampled, so many standard deviations above the estimate.
func rateOf(t *model.TrackedKey, sigmas float64) uint64 {
	if e := &t.Estimate; e.Samples > 0 {
		return uint64(e.Rate() * max(1+sigmas/math.Sqrt(e.Samples), 0))
	}
	return max(t.Reads, t.Writes)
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
