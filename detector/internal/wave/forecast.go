package wave

import (
	"math"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	// Each wave that is forecast takes a pass over the deadlines.
	wavesPerPattern = 4
	// reloadSpan is how long after a wave's keys expire their reloads still belong to it.
	reloadSpan = 30 * time.Second
	// A pattern's read rate is the higher of those over these spans, as a recording may end with a pause.
	shortSpan, longSpan = 2 * time.Second, 10 * time.Second
	// A live report is taken often, so it looks at only freshForecasts of the patterns that have manyDeadlines.
	freshForecasts, manyDeadlines = 16, model.MaxDeadlines / 8
)

// Forecast appends the waves that the known deadlines and time slots lead to.
func (j *Judge) Forecast(all []report.Forecast) []report.Forecast {
	j.refreshForecasts()
	for p := range j.Model.Patterns() {
		all = append(all, j.Due(p)...)
	}
	return j.forecastDrawn(all)
}

// Due returns the waves of a pattern, as they were last forecast from its writes.
func (j *Judge) Due(p *model.Pattern) []report.Forecast { return j.patterns.Of(p).forecasts }

func (j *Judge) refreshForecasts() {
	m, refreshed := j.Model, 0
	for p := range m.PatternsInTurn(&j.forecastTurn) {
		w, rate := j.patterns.Of(p), j.readRate(p)
		w.forecasts = w.forecasts[:0]
		if p == m.Overflow() || rate < p.Thresholds.PopularRate || !p.MayBeCache() || m.Sampling() && !p.Slots.Known() {
			continue
		}
		if j.forecast(w, p, rate); p.Deadlines.Len() > manyDeadlines {
			if refreshed++; refreshed == freshForecasts && m.Config.Window > 0 {
				return
			}
		}
	}
}

func (j *Judge) readRate(p *model.Pattern) float64 {
	return max(p.ReadRate(j.Model.Now, shortSpan), p.ReadRate(j.Model.Now, longSpan))
}

func (j *Judge) forecast(w *state, p *model.Pattern, readRate float64) {
	m, minKeys := j.Model, p.Thresholds.WaveKeys
	add := func(cause report.Cause, due eventtime.Time, keys uint64, loads float64) {
		if judge.MayReach(loads, minKeys) {
			w.forecasts = append(w.forecasts, report.Forecast{
				Kind: report.SynchronizedExpiry, Cause: cause, Node: p.Node, DB: p.DB, Pattern: p.Name, DueAt: due.UTC(),
				ExpectedLoads: uint64(loads), DistinctKeys: keys, ReadRate: readRate, LoadSeconds: p.LoadTime().Seconds(),
			})
		}
	}
	if turn, period, ok := p.Slots.NextTurn(m.Now); ok {
		// Once a slot has turned, the keys of the next are due to be filled as those were.
		if keys := p.Slots.Keys(); p.Reloads.Last >= p.Slots.TurnedAt() {
			add(report.CauseSlotRollover, turn, keys, float64(keys)*shareRead(readRate/float64(keys), min(period/2, reloadSpan)))
		}
		return // its keys are no longer read by the time they expire
	}
	if p.Deadlines.Len() < min(minCohortSamples, minKeys/2) {
		return
	}
	all := p.Deadlines.Sorted()
	var keys uint64
	for _, e := range all {
		if e.At > m.Now {
			keys += uint64(e.Weight)
		}
	}
	keys = max(keys, p.ReportedKeys(), 1)
	for range wavesPerPattern {
		c, found := findCohort(all, m.Now, m.Now.Add(judge.MaxWaveForecast), m.Now, m.Watched(p), minKeys)
		if !found {
			return
		}
		add(report.CauseExpiry, c.start, c.keys, j.expectedReloads(p, c, readRate, float64(keys)))
		all = slices.DeleteFunc(all, func(e model.Deadline) bool { return e.At.Sub(c.start) > -time.Second && e.At.Sub(c.end) < time.Second })
	}
}

// expectedReloads estimates how many of a cohort's keys will be asked for soon after they expire:
// those that were lately, and some of the rest if there have been too few reads to tell.
func (j *Judge) expectedReloads(p *model.Pattern, c cohort, readRate, keys float64) (reloads float64) {
	m, span := j.Model, min(c.ttl, reloadSpan)
	readsPerKey := float64(p.History.Reads.Sum(max(m.Now.Add(-span), c.members[0].WrittenAt()), m.Now)) / keys
	unread := shareRead(readRate/keys, span) * math.Exp(-readsPerKey/2)
	for _, e := range c.members {
		if m.ReadWithin(e, span) {
			reloads += float64(e.Weight)
		} else {
			reloads += float64(e.Weight) * unread
		}
	}
	return reloads
}

// shareRead is the chance that a key with the given read rate is read within span.
func shareRead(rate float64, span time.Duration) float64 { return 1 - math.Exp(-rate*span.Seconds()) }
