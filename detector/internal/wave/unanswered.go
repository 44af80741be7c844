package wave

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Keys that a job wrote, or whose origin is down, lapse together and are not refilled. Every read of them then goes to the origin.

const (
	// The keys must first miss within lapseSpan, and go without a fill for leastUnanswered, which few origins need.
	lapseSpan, leastUnanswered = 12 * time.Second, 3500 * time.Millisecond
	// A third of their latest misses must be overdue, and under a tenth of the keys refilled.
	overdueShare, refilledShare = 3, 10
	// It ends after longestUnanswered at the latest: by then its loads are the new usual.
	longestUnanswered = time.Hour
)

func (j *Judge) lookForUnanswered(w *state, p *model.Pattern, at eventtime.Time) {
	m, r, from := j.Model, &p.Reloads, max(at.Add(-lapseSpan), w.lastEnd)
	if r.Missed.Sum(from, at) < uint64(p.Thresholds.WaveKeys) || overdueShare*eventtime.LastSecond(&r.Unanswered, at) < eventtime.LastSecond(&r.Misses, at) ||
		!p.MayBeCache() {
		return
	}
	peak := r.Missed.Peak(from, at, step)
	start := r.Missed.Onset(from, at, max(peak/onsetShare, 1))
	keys := r.Missed.Sum(start, at)
	usual, known := p.UsualRate(&r.Missed, start)
	// On a sampled server each first miss has been taken for a reload.
	refilled := refilledShare*r.Keys.Sum(start, at) >= keys && !m.Sampling()
	if at.Sub(start) < leastUnanswered || refilled || !known || float64(keys) < float64(p.Thresholds.WaveKeys)+surgeFactor*usual*at.Sub(start).Seconds() {
		return
	}
	w.unanswered, w.peak = true, 0
	w.usualReloads, _ = p.UsualRate(&r.Misses, start)
	if in := w.incident; in != nil {
		in.Unconfirmed = true
		j.Incidents.AddLoads(in, at, r.Misses.Sum(start, at)-min(in.OriginLoads, r.Misses.Sum(start, at)))
		return
	}
	in := j.Incidents.OfPattern(report.SynchronizedExpiry, p, start)
	in.Cause, in.Unconfirmed, w.incident = report.CauseExpiry, true, in
	if c, found := findCohort(m.RecentDeadlines(p), start.Add(-model.LapseMemory), at, m.Now, m.Watched(p), p.Thresholds.WaveKeys); found {
		in.TTLSeconds, in.JitterSeconds = c.ttl.Seconds(), c.jitter.Seconds()
	}
	j.countUnanswered(w, p, start, at)
	j.Incidents.Open(in)
}

func (j *Judge) countUnanswered(w *state, p *model.Pattern, start, at eventtime.Time) {
	in, r := w.incident, &p.Reloads
	j.Incidents.CountSteps(in, start, at, func(from, to eventtime.Time) uint64 {
		misses := r.Misses.Sum(from, to)
		in.DistinctKeys, in.Misses = in.DistinctKeys+r.Missed.Sum(from, to), in.Misses+misses
		if w.peak = max(w.peak, eventtime.LastSecond(&r.Misses, to)); in.Unconfirmed {
			j.Model.ConfirmUnansweredLoads(p, r.Missed.Sum(from, to), misses)
		}
		return misses
	})
}

func (j *Judge) followUnanswered(w *state, p *model.Pattern, at eventtime.Time) {
	m, in, r := j.Model, w.incident, &p.Reloads
	j.countUnanswered(w, p, at, at)
	if !m.Sampling() && 2*r.Keys.Sum(in.Began, at) >= in.DistinctKeys {
		in.Unconfirmed = false // the origin was only slow
	}
	lately := float64(max(eventtime.LastSecond(&r.Misses, at), eventtime.LastSecond(&r.Loads, at)))
	ebbed := lately < max(float64(p.Thresholds.WaveKeys)/thresholdShare, ebbFactor*w.usualReloads, float64(w.peak)/peakShare)
	if ebbed || at.Sub(in.Began) >= longestUnanswered || m.Ending {
		j.Incidents.End(in, min(at, max(r.LastUnanswered, r.Last)))
		w.incident, w.unanswered, w.lastEnd = nil, false, at
	}
}
