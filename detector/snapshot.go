package detector

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/report"
)

const (
	maxForecasts = 100
	// recentTrouble is how long an incident stays among the targets.
	recentTrouble = 10 * time.Second
	// turnSpan is how lately a pattern with a time slot must have been popular to be among them.
	turnSpan = 2 * time.Second
)

// Report returns a snapshot that shares nothing that changes with the detector.
func (d *Detector) Report() *report.Report {
	forecasts, r := d.forecasts(), d.model.Report()
	r.Forecasts, r.BlindSpots = forecasts, d.blindSpots()
	d.incidents.AddTo(r)
	d.sql.AddTo(r)
	d.stored.AddTo(r)
	d.whatIf.AddTo(r)
	return r
}

// forecasts lists the largest incidents that are due, soonest first. Those that are near have the first claim to a place.
func (d *Detector) forecasts() []report.Forecast {
	all := []report.Forecast{}
	for _, j := range d.judges {
		all = j.Forecast(all)
	}
	all = slices.DeleteFunc(all, func(f report.Forecast) bool {
		wait := f.DueAt.Sub(d.Now())
		return wait <= 0 || wait > judge.MaxWaveForecast || wait > report.NearForecast && f.Kind != report.SynchronizedExpiry
	})
	slices.SortFunc(all, func(a, b report.Forecast) int {
		return cmp.Or(report.ByWeight(d.Now())(a, b), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Pattern, b.Pattern))
	})
	all = all[:min(len(all), maxForecasts)]
	slices.SortStableFunc(all, report.ByDueTime)
	return all
}

// Targets returns a snapshot for mitigation that shares nothing that changes with the detector.
func (d *Detector) Targets() *report.Targets {
	m := d.model
	out := &report.Targets{Keyspace: m.Config.Keyspace, Busiest: m.TopKeys(), Losses: d.Losses(), Incidents: d.incidents.Recent(recentTrouble)}
	out.Watched = !m.Sources.Any(func(s *collector.SourceState) bool {
		if s.BesideCapture {
			return !m.Sources.Capture()
		}
		return !s.Log && !s.Replica && (!s.Up || !s.Commands || s.Sampled || s.Encrypted || s.Flaw != "")
	})
	out.ScriptsHidden = m.Sources.Any(func(s *collector.SourceState) bool { return s.Scripts })
	out.ReadsUnseen = m.Sources.Any((*collector.SourceState).LacksReadRates)
	for t := range m.TrackedKeys {
		out.Keys = append(out.Keys, m.BusyKey(t, out.Watched))
	}
	slices.SortFunc(out.Keys, func(a, b report.BusyKey) int { return cmp.Compare(b.ReadRate, a.ReadRate) })

	for _, p := range m.NamedPatterns() {
		out.WaveSizes = append(out.WaveSizes, report.WaveSize{Glob: p.Glob, Keys: p.Thresholds.WaveKeys})
	}
	out.WaveSizes = append(out.WaveSizes, report.WaveSize{Glob: "*", Keys: m.Config.Thresholds.WaveKeys})
	for p := range m.Patterns() {
		if !p.MayBeCache() {
			out.OtherUses = append(out.OtherUses, p.Glob)
			continue
		}
		if at, period, ok := p.Slots.NextTurn(m.Now); ok && p.ReadRate(m.Now, turnSpan) >= p.Thresholds.PopularRate {
			out.Turns = append(out.Turns, report.Turn{Glob: p.Glob, At: at.UTC(), Period: period, Keys: p.Slots.Keys()})
		}
		for _, f := range d.waves.Due(p) {
			if f.Cause == report.CauseExpiry && f.DueAt.Sub(d.Now()) <= report.NearForecast {
				out.Waves = append(out.Waves, report.Wave{Glob: p.Glob, DueAt: f.DueAt})
			}
		}
	}
	return out
}

// Losses counts the flushes, restarts and avalanches so far, without the cost of Targets.
func (d *Detector) Losses() uint64 { return d.model.History.BulkLosses }
