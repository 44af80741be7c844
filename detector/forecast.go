package detector

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/detector/timeslot"
)

const (
	forecastHorizon = time.Hour
	assumedLoadTime = 100 * time.Millisecond
	maxForecasts    = 100
	wavesPerPattern = 4
	// reloadSpan is how long after a wave's keys expire their reloads still belong to it.
	reloadSpan = 30 * time.Second
	// refreshedAhead is the number of timely rewrites that show a key to be kept fresh.
	refreshedAhead = 3
	// A live report is taken often, so it looks at the deadlines of only a few patterns.
	freshWaveForecasts = 16
)

// forecasts lists the incidents of the next hour, soonest first.
func (d *Detector) forecasts() []Forecast {
	all := []Forecast{}
	for _, t := range d.tracked.all[1:] {
		if t.state != nil && !t.field && !d.hashes.byField(t.state.hash) {
			if f, ok := d.forecastStampede(t); ok {
				all = append(all, f)
			}
		}
	}
	d.refreshWaveForecasts()
	d.patterns.each(func(p *pattern) { all = append(all, p.wave.forecasts...) })
	all = slices.DeleteFunc(all, func(f Forecast) bool {
		wait := f.DueAt.Sub(d.now.UTC())
		return wait <= 0 || wait > forecastHorizon
	})
	bySize := func(a, b Forecast) int {
		return cmp.Or(cmp.Compare(b.ExpectedLoads, a.ExpectedLoads), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Pattern, b.Pattern))
	}
	slices.SortFunc(all, bySize)
	all = all[:min(len(all), maxForecasts)]
	slices.SortStableFunc(all, byDueTime)
	return all
}

func (d *Detector) forecastStampede(t *trackedKey) (Forecast, bool) {
	k, p, rate := t.state, d.lastPatternOf(t), t.readRate(d.now)
	if rate < p.thresholds.PopularRate || k.absent() || k.has(singleFlight|holdsNull|holdsFlag) ||
		t.refreshes >= refreshedAhead || t.writeRate > rate/10 || !p.mayBeCache() {
		return Forecast{}, false
	}
	f := Forecast{Kind: Stampede, Cause: CauseExpiry, Node: t.node, DB: t.db, Key: t.key, Pattern: p.name, ReadRate: rate}
	due := k.deadline
	if turn, _, ok := p.slots.nextTurn(d.now); ok {
		slot, found := timeslot.Find([]byte(t.key), d.now.UTC())
		if !found || !slot.Named.Equal(p.slots.current.Named) || k.writtenAt != 0 && k.writtenAt.UTC().Before(p.slots.current.Start) {
			return Forecast{}, false // a past slot's key, or one that is loaded ahead of its turn
		}
		if due == 0 || turn <= due {
			due, f.Cause = turn, CauseSlotRollover
		}
	}
	if due == 0 {
		return Forecast{}, false
	}
	took := cmp.Or(k.loadTime.duration(), p.loadTimes.typical())
	f.LoadAssumed, took = took == 0, cmp.Or(took, assumedLoadTime)
	loads := 1 + rate*took.Seconds()
	f.DueAt, f.LoadSeconds, f.ExpectedLoads = due.UTC(), took.Seconds(), uint64(loads)
	// One just short of the threshold may well pass it.
	return f, f.LoadAssumed || loads >= 0.8*float64(p.thresholds.StampedeLoads)
}

func (d *Detector) refreshWaveForecasts() {
	s, refreshed := &d.patterns, 0
	for range s.all {
		s.forecastNext = (s.forecastNext + 1) % len(s.all)
		p := s.all[s.forecastNext]
		if p == s.vacant || p == s.overflow {
			continue
		}
		// Before the reads of the latest seconds, as a recording may end with a pause.
		rate := max(p.recentReadRate(d.now, 2*time.Second), p.recentReadRate(d.now, 10*time.Second))
		p.wave.forecasts = p.wave.forecasts[:0]
		if rate < p.thresholds.PopularRate || !p.mayBeCache() || d.sampling() && !p.slots.known() {
			continue
		}
		d.forecastWaves(p, rate)
		if len(p.deadlines.byKey) > maxDeadlines/8 {
			if refreshed++; refreshed == freshWaveForecasts && d.config.Window > 0 {
				return
			}
		}
	}
}

func (p *pattern) recentReadRate(now instant, span time.Duration) float64 {
	end := now - now%instant(step)
	from := max(end.Add(-span), p.firstSeen)
	return float64(p.history.reads.Sum(from, end)) / max(end.Sub(from), time.Second).Seconds()
}

func (d *Detector) forecastWaves(p *pattern, readRate float64) {
	minKeys := p.thresholds.WaveKeys
	add := func(cause Cause, due instant, keys uint64, loads float64) {
		if loads >= 0.8*float64(minKeys) {
			p.wave.forecasts = append(p.wave.forecasts, Forecast{
				Kind: SynchronizedExpiry, Cause: cause, Node: p.node, DB: p.db, Pattern: p.name, DueAt: due.UTC(),
				ExpectedLoads: uint64(loads), DistinctKeys: keys, ReadRate: readRate, LoadSeconds: p.loadTimes.typical().Seconds(),
			})
		}
	}
	if turn, period, ok := p.slots.nextTurn(d.now); ok {
		// Once a slot has turned, the keys of the next are due to be filled as those were.
		if keys := max(p.slots.keys, p.slots.lastKeys); p.slots.turnedAt == 0 || p.wave.lastReload >= p.slots.turnedAt {
			add(CauseSlotRollover, turn, keys, float64(keys)*shareRead(readRate/float64(keys), min(period/2, reloadSpan)))
		}
		return // its keys are no longer read by the time they expire
	}
	if len(p.deadlines.byKey) < min(minCohortSamples, minKeys/2) {
		return
	}
	all := p.deadlines.sorted()
	var keys uint64
	for _, e := range all {
		if e.at > d.now {
			keys += uint64(e.weight)
		}
	}
	keys = max(keys, p.window.Window().reportedKeys(), 1)
	for range wavesPerPattern {
		c, found := findCohort(all, d.now, d.now.Add(forecastHorizon), d.now.Sub(d.since), minKeys)
		if !found {
			return
		}
		add(CauseExpiry, c.start, c.keys, d.expectedReloads(p, c, readRate, float64(keys)))
		all = slices.DeleteFunc(all, func(e deadline) bool { return e.at.Sub(c.start) > -time.Second && e.at.Sub(c.end) < time.Second })
	}
}

// expectedReloads estimates how many of a cohort's keys will be asked for soon after they expire:
// those that were lately, and some of the rest if there have been too few reads to tell.
func (d *Detector) expectedReloads(p *pattern, c cohort, readRate, keys float64) (reloads float64) {
	span := min(c.ttl, reloadSpan)
	readsPerKey := float64(p.history.reads.Sum(max(d.now.Add(-span), c.members[0].writtenAt()), d.now)) / keys
	unread := shareRead(readRate/keys, span) * math.Exp(-readsPerKey/2)
	for _, e := range c.members {
		if k := d.keys.find(e.hash); k != nil && k.waiting > 0 && d.now.Sub(k.seenAt) <= span {
			reloads += float64(e.weight)
		} else {
			reloads += float64(e.weight) * unread
		}
	}
	return reloads
}

// shareRead is the chance that a key with the given read rate is read within span.
func shareRead(rate float64, span time.Duration) float64 { return 1 - math.Exp(-rate*span.Seconds()) }

// coarseDuration holds a duration from 0.1 ms to a minute in one byte, to within 3%.
type coarseDuration uint8

const (
	coarseUnit  = 100 * time.Microsecond
	coarseSteps = 13 // to each doubling
)

func coarsen(d time.Duration) coarseDuration {
	return coarseDuration(min(1.5+coarseSteps*math.Log2(float64(max(d, coarseUnit))/float64(coarseUnit)), math.MaxUint8))
}

func (c coarseDuration) duration() time.Duration {
	if c == 0 {
		return 0
	}
	return time.Duration(float64(coarseUnit) * math.Exp2(float64(c-1)/coarseSteps))
}
