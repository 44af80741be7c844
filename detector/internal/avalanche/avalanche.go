// Package avalanche finds the reloads that follow a loss of the cache in bulk.
package avalanche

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
var Kind = judge.Kind{Name: report.Avalanche, Needs: judge.Fills | judge.Evictions | judge.Flushes | judge.CacheItself}

const (
	step = eventtime.Step
	// onset is how long after the loss its reloads may take to add up to an avalanche.
	onset = 15 * time.Second
	// Under a quarter of the peak is a trickle, and it is not the loss's if under a quarter of it is of lost keys.
	trickleShare = 4
	// The nodes of a cluster are flushed or restarted within sameLoss of each other.
	sameLoss = 3 * time.Second
	// Sampled reads run a second behind, so it takes sampledDelay to tell a storm from more traffic.
	sampledDelay = 3 * time.Second
	// Fills must reach surgeFactor times their usual rate and share of the reads, as a full cache always reloads some keys.
	surgeFactor = 2
	// An origin that is down leaves only misses. They are weaker evidence than fills, so it takes unansweredFor, missFactor times the usual
	// misses, and missesPerKey times the threshold more.
	unansweredFor, missFactor, missesPerKey = 3 * time.Second, 4, 10
)

// Judge finds avalanches.
type Judge struct {
	judge.Base
	state
	// lastEnd is when the last loss of the cache was over.
	lastEnd eventtime.Time
	surges  model.PerPattern[surge]
}

// state follows a loss of the cache in bulk, until its reloads have died down.
type state struct {
	loss model.BulkLoss
	// presumed is true when no eviction was reported, but nothing else explains the reloads as well.
	presumed bool
	usual    struct{ reads, misses, fills, firstFills float64 }

	incident *incident.Incident
	ebb      ebb
}

// New returns a judge.
func New(base judge.Base) *Judge {
	j := &Judge{Base: base, surges: model.AttachToPatterns[surge](base.Model)}
	base.Model.CacheLost.Listen(func(loss model.BulkLoss) {
		if j.incident != nil && j.ebb.hasHalved() && loss.At.Sub(j.loss.At) >= sameLoss {
			j.end(loss.At, loss.At)
		}
		if j.incident == nil {
			j.expectReloads(loss)
		}
	})
	return j
}

// Busy reports whether a loss is being followed.
func (j *Judge) Busy() bool { return j.loss.At != 0 }

// ForgetTimes drops the end of the last loss. The last tick has cleared the rest.
func (j *Judge) ForgetTimes() {
	j.lastEnd = 0
	j.surges.Reset(j.Model)
}

// unexplained is the cache's fills that a loss in bulk may have caused.
func (j *Judge) unexplained() eventtime.Counts {
	return eventtime.Less(&j.Model.History.Fills, &j.Model.History.Explained)
}

func (j *Judge) expectReloads(loss model.BulkLoss) {
	h, before := &j.Model.History, loss.At
	j.state = state{loss: loss}
	if loss.Cause != report.CauseFlush && loss.Cause != report.CauseEviction && h.EventsLostAt > j.Model.Since {
		before = min(before, h.EventsLostAt) // nothing was seen while the node was down
	}
	j.usual.reads, j.usual.misses = j.Model.CalmRate(&h.Reads, before), j.Model.CalmRate(&h.Misses, before)
	j.usual.fills, j.usual.firstFills = j.Model.CalmRate(j.unexplained(), before), j.Model.CalmRate(&h.FirstFills, before)
}

// Review opens, follows and ends an avalanche.
func (j *Judge) Review(at eventtime.Time) {
	if !j.Busy() {
		j.lookForStorm(at)
	}
	if j.Busy() && j.incident == nil {
		j.lookForReloads(at)
	}
	if j.incident != nil {
		j.follow(at)
	}
}

func (j *Judge) lookForReloads(at eventtime.Time) {
	m, since := j.Model, j.loss.At
	h, needed, seconds := &m.History, float64(m.Config.Thresholds.AvalancheKeys), at.Sub(since).Seconds()
	fills, reloads := float64(h.FirstFills.Sum(since, at)), float64(h.Reloads.Sum(since, at))
	surged := fills >= surgeFactor*(j.usual.firstFills*seconds)+needed && j.shareHasGrown(fills, at)
	evicted, confirmed := j.loss.Cause == report.CauseEviction, surged || reloads >= needed
	if evicted {
		confirmed = surged && (reloads >= needed || j.presumed)
	}
	unanswered := at.Sub(since) >= unansweredFor && fills < needed && float64(h.Misses.Sum(since, at)) >= missFactor*j.usual.misses*seconds+missesPerKey*needed

	switch {
	case confirmed || unanswered:
		in := j.Incidents.OfPattern(report.Avalanche, j.hardestHit(since, at), since)
		in.Cause, in.Node, in.Unconfirmed, in.ReadRate, in.Chart = j.loss.Cause, j.loss.Node, !confirmed, j.usual.reads, incident.ChartOf(&h.History)
		if j.incident = in; in.Cause == report.CauseFlush {
			in.DB, in.Trigger = j.loss.DB, j.loss.Trigger
		}
		j.count(at)
		if j.Incidents.Open(in); evicted {
			m.CountBulkLoss()
		}
	case at.Sub(since) >= onset || m.Ending:
		if !evicted {
			j.Incidents.Note(report.Note{Text: "The cache had a " + string(j.loss.Cause) + ", and few reloads followed."})
		}
		j.state, j.lastEnd = state{}, at.Add(-stormOnset/2)
	}
}

// shareHasGrown reports whether there are more fills than more traffic would bring.
func (j *Judge) shareHasGrown(fills float64, at eventtime.Time) bool {
	switch m, since := j.Model, j.loss.At; {
	case m.Sources.HideHits():
		return m.OutgrowsTraffic(fills/at.Sub(since).Seconds(), surgeFactor*j.usual.firstFills, since, at)
	case m.Sampling() && j.loss.Cause == report.CauseEviction:
		if at.Sub(since) < sampledDelay {
			return false
		}
		fills -= float64(eventtime.LastSecond(&m.History.FirstFills, at)) // their reads are yet to come
		fallthrough
	default:
		return fills*j.usual.reads >= surgeFactor*j.usual.firstFills*float64(m.History.Reads.Sum(since, at))
	}
}

// hardestHit returns the pattern with the most fills or, without any, the most misses.
func (j *Judge) hardestHit(from, to eventtime.Time) *model.Pattern {
	const missBits = 24
	worst, most := j.Model.Overflow(), uint64(0)
	for p := range j.Model.Patterns() {
		if n := p.History.FirstFills.Sum(from, to)<<missBits + p.History.Misses.Sum(from, to); n > most {
			worst, most = p, n
		}
	}
	return worst
}

func (j *Judge) count(at eventtime.Time) {
	in, h := j.incident, &j.Model.History
	j.Incidents.CountSteps(in, eventtime.Floor(j.loss.At, step), at, func(from, to eventtime.Time) uint64 {
		// Keys that were last seen long ago are not known to have been lost.
		beyond := func(s eventtime.Counts, usual float64) uint64 {
			return uint64(math.Round(max(float64(s.Sum(from, to))-usual*step.Seconds(), 0)))
		}
		misses := beyond(&h.Misses, j.usual.misses)
		in.DistinctKeys += max(h.Reloads.Sum(from, to), beyond(&h.FirstFills, j.usual.firstFills))
		if in.Misses += misses; in.Unconfirmed {
			return misses
		}
		return max(h.ReloadFills.Sum(from, to), beyond(j.unexplained(), j.usual.fills))
	})
}

func (j *Judge) follow(at eventtime.Time) {
	in, h := j.incident, &j.Model.History
	j.count(at)
	loads, usual := j.unexplained(), j.usual.fills
	if in.Unconfirmed {
		loads, usual = &h.Misses, j.usual.misses
	}
	lately := float64(eventtime.LastSecond(loads, at))
	if j.isRefilled(lately, at) {
		lately = 0
	}
	if j.ebb.follow(lately, usual) || at.Sub(j.loss.At) >= longest || j.Model.Ending {
		j.end(at.Add(-j.ebb.calm), at)
	}
}

// isRefilled reports whether the loads that still come are a trickle of other keys than those known to have been lost.
func (j *Judge) isRefilled(lately float64, at eventtime.Time) bool {
	h, keys := &j.Model.History, j.Model.Config.Thresholds.AvalancheKeys
	return h.Reloads.Sum(j.loss.At, at) >= uint64(keys) && lately < min(j.ebb.peak/trickleShare, surgeFactor*float64(keys)) &&
		trickleShare*float64(eventtime.LastSecond(&h.ReloadFills, at)) <= lately
}

// end ends the incident as of a time, and looks for no loss before another.
func (j *Judge) end(end, at eventtime.Time) {
	if !j.incident.Unconfirmed {
		end = min(end, j.Model.History.LastFill)
	}
	j.Incidents.End(j.incident, end)
	j.state, j.lastEnd = state{}, at
}
