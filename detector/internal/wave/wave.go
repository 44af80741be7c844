// Package wave finds synchronized expiries: many keys of a pattern that expire together, and are reloaded.
package wave

import (
	"cmp"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/stored"
	"github.com/drover/drover/report"
)

// Kind names this judge's incidents, and the evidence that it needs.
var Kind = judge.Kind{Name: report.SynchronizedExpiry, Needs: judge.Fills | judge.Patterns | judge.CacheItself}

const (
	step = eventtime.Step
	// A wave's first keys must be reloaded within onset. Sorting the deadlines is slow, so it is looked for only once in checkEvery.
	onset, checkEvery = 5 * time.Second, 2 * step
	// A wave ends after longest, since the history that it is counted from holds a minute.
	longest = 45 * time.Second
	// A wave begins where its reloads reach a fifth of their peak. It must peak at usualFactor times the usual, which a steady flow of equal
	// TTLs does not.
	onsetShare, usualFactor = 5, 2

	// Without known deadlines the reloads are all the evidence, so it takes more: surgeFactor times the usual fills, and shareFactor times
	// their share of the reads.
	surgeFactor, shareFactor = 4, 3
	// They must also be edgeFactor times those before them or, if they have jitter, those after them. A ramp or a plateau is no wave.
	edgeFactor = 4

	// Rarely read keys are reloaded long after the rest, so a wave ends once it has ebbed: below a twentieth of the threshold, a fiftieth of
	// its peak, or ebbFactor times the usual.
	thresholdShare, peakShare, ebbFactor = 20, 50, 1.5
	// It goes on while more than a tenth of the threshold waits for a fill, as an origin may stall under it.
	stalledShare = 10
)

// Judge finds waves.
type Judge struct {
	judge.Base
	patterns model.PerPattern[state]
	// evicted reports whether reloads of so many bytes between two times are better put down to eviction.
	evicted func(p *model.Pattern, start, at eventtime.Time, bytes float64) bool
	// forecastTurn says whose forecasts are to be brought up to date next.
	forecastTurn int
	// drawn holds the waves among the keys of sample, and crowds all that was last weighed as one.
	sample *stored.Sample
	drawn  []drawnWave
	crowds []crowd
}

// state is that of one pattern.
type state struct {
	nextCheck, lastEnd eventtime.Time
	forecasts          []report.Forecast

	incident                 *incident.Incident
	usualReloads, usualFills float64
	peak                     uint64
	// unanswered is true once no fills have come for the keys, so that their misses are the measure.
	unanswered bool
}

// New returns a judge. It leaves the reloads of which evicted says so to others.
func New(base judge.Base, sample *stored.Sample, evicted func(p *model.Pattern, start, at eventtime.Time, bytes float64) bool) *Judge {
	j := &Judge{Base: base, patterns: model.AttachToPatterns[state](base.Model), sample: sample, evicted: evicted}
	sample.Counted.Listen(j.findDrawn)
	base.Model.Lapsing = func(p *model.Pattern) bool {
		_, due := j.drawnDue(p, j.Model.Now)
		return due
	}
	return j
}

// ForgetTimes starts afresh.
func (j *Judge) ForgetTimes() {
	j.patterns.Reset(j.Model)
	j.drawn, j.crowds = nil, nil
}

// ReviewPattern opens, follows and ends a pattern's wave.
func (j *Judge) ReviewPattern(p *model.Pattern, at eventtime.Time) (busy bool) {
	w, recent := j.patterns.Of(p), at.Sub(p.Reloads.Last) < onset
	if w.incident == nil && recent && (at >= w.nextCheck || j.Model.Ending) && p != j.Model.Overflow() {
		j.look(w, p, at)
	}
	if !w.unanswered && at.Sub(p.Reloads.LastUnanswered) < time.Second && p != j.Model.Overflow() {
		j.lookForUnanswered(w, p, at)
	}
	switch {
	case w.unanswered:
		j.followUnanswered(w, p, at)
	case w.incident != nil:
		j.follow(w, p, at)
	}
	return w.incident != nil || recent && p.Reloads.Keys.Sum(at.Add(-onset), at) >= uint64(p.Thresholds.WaveKeys)
}

func (j *Judge) look(w *state, p *model.Pattern, at eventtime.Time) {
	m, keys, minKeys := j.Model, &p.Reloads.Keys, p.Thresholds.WaveKeys
	from := max(at.Add(-onset), w.lastEnd)
	if keys.Sum(from, at) < uint64(minKeys) || p.IsMarker() || p.OtherUse() {
		return
	}
	if m.Sampling() && at.Sub(p.LastSampledFill()) > onset && !p.IsCache() {
		return // misses alone, which a rate limiter has too
	}
	peak := keys.Peak(from, at, step)
	earlier, _ := p.UsualRate(keys, from)
	start := keys.Onset(from, at, max(peak/onsetShare, uint64(usualFactor*earlier*step.Seconds()), 1))
	usual, _ := p.UsualRate(keys, start)
	reloads := float64(keys.Sum(start, at))
	if reloads-usual*at.Sub(start).Seconds()/2 < float64(minKeys) || float64(peak) < usualFactor*usual*step.Seconds() {
		return
	}
	w.nextCheck = at.Add(checkEvery)

	c, found := findCohort(m.RecentDeadlines(p), max(start.Add(-model.LapseMemory), w.lastEnd), at, m.Now, m.Watched(p), minKeys)
	if !found {
		c, found = j.drawnDue(p, start)
		c.ttl = time.Duration(p.Reloads.NewTTLs.Mean() * float64(time.Second))
	}
	cause := report.CauseExpiry
	if turned := p.Slots.TurnedAt(); p.Slots.Known() && turned > w.lastEnd && start.Sub(turned) < model.TurnWindow+p.SlowLoadTime() {
		c, found, cause = cohort{start: turned}, true, report.CauseSlotRollover
	} else if !found {
		if 2*float64(p.Reloads.Undated.Sum(start, at)) < reloads || !j.surgesWithoutJitter(p, start, at) {
			return
		}
		if j.evicted(p, start, at, max(reloads*p.Reloads.Sizes.Mean(), 1)) {
			w.lastEnd = at
			return
		}
	}

	began := start.Add(-p.LoadTime())
	if found && c.start > began.Add(-time.Second) && c.start < start.Add(step) {
		began = c.start
	}
	in := j.Incidents.OfPattern(report.SynchronizedExpiry, p, began)
	if in.Cause, in.TTLSeconds, in.JitterSeconds = cause, c.ttl.Seconds(), c.jitter.Seconds(); c.jitter > step {
		in.Defence = report.NarrowJitter
	}
	w.incident, w.peak, w.usualReloads = in, 0, usual
	w.usualFills, _ = p.UsualRate(&p.History.Fills, start)
	j.count(w, p, start, at)
	j.Incidents.Open(in)
}

// surgesWithoutJitter judges a wave of keys that were written before the watch began, from the reloads alone.
func (j *Judge) surgesWithoutJitter(p *model.Pattern, start, at eventtime.Time) bool {
	keys, h := &p.Reloads.Keys, &p.History
	usualFills, known := p.UsualRate(&h.FirstFills, start)
	usualReads, _ := p.UsualRate(&h.Reads, start)
	reloads, reads := float64(keys.Sum(start, at)), float64(h.Reads.Sum(start, at))
	if !known || reloads < surgeFactor*usualFills*at.Sub(start).Seconds() {
		return false
	}
	shareHasGrown := reloads*usualReads >= shareFactor*usualFills*reads
	if p.HitsUnseen() {
		shareHasGrown = j.Model.OutgrowsTraffic(reloads/at.Sub(start).Seconds(), shareFactor*usualFills, start, at)
	}
	if !shareHasGrown {
		return false // more traffic, with the same share of misses
	}
	// A wave begins at full height. Keys that expire unread and pile up give a slow ramp.
	rise, peak := time.Second, keys.Peak(start, at, time.Second)
	if p.HitsUnseen() {
		// No TTL is ever seen, so a wave with a little jitter must pass here too. That takes a longer calm before it.
		if rise *= 2; start.Sub(p.WatchedSince()) < rise+time.Second {
			return false
		}
	}
	if 2*keys.Sum(start, min(start.Add(rise+p.LoadTime()), at)) < peak || edgeFactor*keys.Sum(start.Add(-rise), start) > keys.Sum(start, start.Add(rise)) {
		return false
	}
	// Jitter gives a plateau. If the reloads have jitter, so had the keys, unless the surge is brief.
	if ttls := &p.Reloads.NewTTLs; ttls.Width() > max(ttls.Mean()/jitteredConcentration, 1) {
		return edgeFactor*eventtime.LastSecond(keys, at) < peak
	}
	return true
}

func (j *Judge) count(w *state, p *model.Pattern, start, at eventtime.Time) {
	in := w.incident
	j.Incidents.CountSteps(in, start, at, func(from, to eventtime.Time) uint64 {
		in.DistinctKeys += p.Reloads.Keys.Sum(from, to)
		in.Misses += p.History.Misses.Sum(from, to)
		w.peak = max(w.peak, eventtime.LastSecond(&p.Reloads.Keys, to))
		// Without notifications, some reloads cannot be told from first fills.
		loads, extraFills := p.Reloads.Loads.Sum(from, to), float64(p.History.Fills.Sum(from, to))-w.usualFills*step.Seconds()
		if !j.Model.Sources.SeeMisses() && extraFills > float64(loads) {
			return uint64(extraFills)
		}
		return loads
	})
	in.LoadSeconds = p.LoadTime().Seconds()
}

func (j *Judge) follow(w *state, p *model.Pattern, at eventtime.Time) {
	in, h, minKeys := w.incident, &p.History, float64(p.Thresholds.WaveKeys)
	j.count(w, p, at, at)
	ebbed := float64(eventtime.LastSecond(&p.Reloads.Keys, at)) < max(minKeys/thresholdShare, ebbFactor*w.usualReloads, float64(w.peak)/peakShare)
	limit := longest
	if period := cmp.Or(in.TTLSeconds, in.SlotSeconds); period > 0 {
		limit = min(limit, time.Duration(period*float64(time.Second))-checkEvery)
	}
	// An origin that stalls under the wave pauses the fills, but their misses are still waiting.
	since := at.Add(-onset)
	waiting := float64(h.Misses.Sum(since, at)) - float64(h.Fills.Sum(since, at)+h.Absent.Sum(since, at))
	stalled := waiting > minKeys/stalledShare && at.Sub(p.Reloads.Last) < onset/2
	if ebbed && !stalled || at.Sub(in.Began) >= limit || j.Model.Ending {
		j.Incidents.End(in, p.Reloads.Last)
		w.incident, w.lastEnd = nil, at
	}
}
