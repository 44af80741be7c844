package wave

import (
	"math"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/stored"
	"github.com/drover/drover/detector/timeslot"
	"github.com/drover/drover/report"
)

// A key that was drawn from the server tells when it expires, but not when it was written or with which TTL. So the steady flow
// that a cohort must stand out from is measured on either side of it.

const (
	// A side is so many times as long as the span in which keys expire together.
	sideSpans = 4
	// standsOut is the log-likelihood ratio from which a crowd of deadlines is no luck of the draw.
	standsOut = 18
	// A cohort reaches as far as its keys are twice as dense as those beside it, and an eighth as dense as its core.
	overSide, coreShare = 2, 8
	// A flow that has just begun looks like a cohort, but widens as fast as time passes. One that has been known for settledFactor times its width has stopped.
	settledFactor = 1.5
	// A pattern's reads are taken to stay as they are once it has been watched for longer than its wave is ahead, and than quietWatch.
	quietWatch = 10 * time.Minute
)

// crowdSpans are tried in turn. A crowd is found if it is up to three spans wide, as when a job takes a minute to write the keys.
var crowdSpans = [...]time.Duration{maxTogether, 3 * maxTogether, 9 * maxTogether}

// crowd is deadlines that lie closer than those on either side. Its ttl is the longest that one has been seen to have left.
type crowd struct {
	cohort
	name string
	span time.Duration
}

// drawnWave is a cohort among the keys that were drawn.
type drawnWave struct {
	crowd
	stored.Due
	patternKeys float64
}

// findDrawn brings the waves of the drawn keys up to date. One that is falling due stays, since its keys can no longer be drawn.
func (j *Judge) findDrawn(groups []*stored.Group) {
	m, now := j.Model, j.Model.Now
	j.drawn = slices.DeleteFunc(j.drawn, func(w drawnWave) bool { return w.start > now || now.Sub(w.end) > reloadSpan })
	before := j.crowds
	j.crowds = nil
	for _, g := range groups {
		p, minKeys := m.Pattern(g.Pattern), m.Config.Thresholds.WaveKeys
		if p != nil {
			minKeys = p.Thresholds.WaveKeys
		}
		if g.Name == report.OverflowPattern || !judge.MayReach(g.Keys, minKeys) || !mayBeCache(p, g.Name) {
			continue
		}
		all := g.Deadlines
		for spans, tries := crowdSpans[:], 0; len(spans) > 0 && tries < wavesPerPattern; {
			c, found := findCrowd(all, now, now.Add(judge.MaxWaveForecast), spans[0])
			if !found {
				spans = spans[1:]
				continue
			}
			c.name, tries = g.Name, tries+1
			c.ttl = max(c.ttl, longestTTL(before, c))
			j.crowds = append(j.crowds, c)
			if w, ok := j.weigh(g, c); ok && judge.MayReach(float64(w.keys)*min(1, 2*maxTogether.Seconds()/c.end.Sub(c.start).Seconds()), minKeys) {
				j.drawn = append(j.drawn, w)
			}
			all = slices.DeleteFunc(slices.Clone(all), func(e model.Deadline) bool {
				return e.At.Sub(c.start) > -maxTogether && e.At.Sub(c.end) < maxTogether
			})
		}
	}
}

// longestTTL returns what c had when it was last found. The draws that showed it may have made way for later ones.
func longestTTL(before []crowd, c crowd) (ttl time.Duration) {
	for _, b := range before {
		if b.name == c.name && b.start <= c.end && c.start <= b.end {
			ttl = max(ttl, b.ttl)
		}
	}
	return ttl
}

// mayBeCache goes by the name alone for a pattern that has had no traffic.
func mayBeCache(p *model.Pattern, name string) bool {
	if p == nil {
		return model.MayNameCache(name)
	}
	return p.MayBeCache() && !p.Slots.Known()
}

// findCrowd returns the most deadlines between from and to that lie in a span, and clearly closer than those on either side.
func findCrowd(all []model.Deadline, from, to eventtime.Time, span time.Duration) (c crowd, found bool) {
	side := sideSpans * span
	var before, next, after, most, beside int
	var near []model.Deadline
	reach := func(i *int, t eventtime.Time) {
		for *i < len(all) && all[*i].At < t {
			*i++
		}
	}
	for first, e := range all {
		reach(&before, e.At.Add(-side))
		reach(&next, e.At.Add(span))
		reach(&after, e.At.Add(span+side))
		if n := next - first; n > most && e.At > from && e.At <= to && isCrowd(n, max(first-before, after-next)) {
			most, beside, near = n, min(first-before, after-next), all[before:after]
		}
	}
	if most == 0 {
		return c, false
	}
	c.members = denserThan(near, max(overSide*float64(beside)/side.Seconds(), float64(most)/coreShare/span.Seconds()))
	c.start, c.end, c.span = c.members[len(c.members)/strayShare].At, c.members[len(c.members)-1].At, span
	for _, e := range c.members {
		c.ttl = max(c.ttl, e.TTL())
	}
	return c, true
}

// isCrowd reports whether n deadlines in one span are surely a wave, with so many on the denser side.
func isCrowd(n, beside int) bool {
	if n < minCohortSamples || n*sideSpans < concentration*beside {
		return false
	}
	in, out := float64(n), float64(beside)
	perSpan := (in + out) / (1 + sideSpans)
	return in*math.Log(in/perSpan)+out*math.Log(max(out, 1)/sideSpans/perSpan) >= standsOut
}

// denserThan returns the run of deadlines that exceeds so many a second by the most.
func denserThan(all []model.Deadline, rate float64) (best []model.Deadline) {
	first, most := 0, 0.0
	for i, e := range all {
		excess := float64(i+1-first) - rate*e.At.Sub(all[first].At).Seconds()
		if excess < 1 {
			first, excess = i, 1
		}
		if excess > most {
			best, most = all[first:i+1], excess
		}
	}
	return best
}

// weigh estimates the keys that a crowd stands for, and reports whether they are a wave.
func (j *Judge) weigh(g *stored.Group, c crowd) (w drawnWave, ok bool) {
	now, first, width, side := j.Model.Now, c.members[0].At, c.end.Sub(c.start), sideSpans*c.span
	jittered := width > max(min(c.ttl/togetherShare, maxTogether), c.ttl/jitteredConcentration)
	if known := c.ttl - c.end.Sub(now); jittered || c.start <= now || known.Seconds() < settledFactor*width.Seconds() {
		return w, false
	}
	due := j.sample.Due(g, first, c.end)
	flow := max(j.sample.Due(g, first.Add(-side), first-1).Keys, j.sample.Due(g, c.end+1, c.end.Add(side)).Keys) / side.Seconds()
	if p := j.Model.Pattern(g.Pattern); p != nil && due.Keys < overSide*j.Model.WriteRate(p)*width.Seconds() {
		return w, false // the writes go on, though none may have been drawn since the first round
	}
	steady := flow * max(width, step).Seconds()
	if due.Keys < concentration*steady || outliveTheirSlot(due.Examples, now.UTC(), c.start.UTC()) {
		return w, false
	}
	c.keys, c.members = uint64(due.Keys-steady), slices.Clone(c.members)
	return drawnWave{crowd: c, Due: due, patternKeys: g.Keys}, true
}

// outliveTheirSlot reports whether most keys name a time slot that may have turned when they are due, so that nobody reads them.
// One key says little, as an id can look like a time by chance.
func outliveTheirSlot(keys [][]byte, now, due time.Time) bool {
	outliving := 0
	for _, key := range keys {
		if slot, found := timeslot.Find(key, now); found && due.Sub(slot.Start) >= slot.Unit {
			outliving++
		}
	}
	return 2*outliving > len(keys)
}

// forecastDrawn adds the waves of the drawn keys. Where the writes have shown the same wave, whichever has seen more of it tells.
func (j *Judge) forecastDrawn(all []report.Forecast) []report.Forecast {
	const clearlyMore = 1.25
	for _, w := range j.drawn {
		f, ok := j.forecastOf(w)
		same := func(other report.Forecast) bool {
			return other.Kind == f.Kind && other.Pattern == f.Pattern &&
				other.DueAt.After(w.start.Add(-sideSpans*maxTogether).UTC()) && other.DueAt.Before(w.end.Add(maxTogether).UTC())
		}
		if i := slices.IndexFunc(all, same); ok && i < 0 {
			all = append(all, f)
		} else if ok && float64(f.DistinctKeys) > clearlyMore*float64(all[i].DistinctKeys) {
			all[i] = f
		}
	}
	return all
}

// forecastOf goes by the pattern's reads so far. A short watch says little of those to come, so the wave is listed even if they are few.
func (j *Judge) forecastOf(w drawnWave) (f report.Forecast, ok bool) {
	m, minKeys := j.Model, j.Model.Config.Thresholds.WaveKeys
	f = report.Forecast{Kind: report.SynchronizedExpiry, Cause: report.CauseExpiry, Node: w.Node, DB: w.DB, Pattern: w.name, DueAt: w.start.UTC(), DistinctKeys: w.keys}
	p := m.PatternNamed(w.name)
	if p != nil {
		f.ReadRate, f.LoadSeconds, minKeys = max(j.readRate(p), p.ReadRate(m.Now, model.UsualSpan)), p.LoadTime().Seconds(), p.Thresholds.WaveKeys
	}
	if m.Sources.HideHits() { // all keys are taken to be read alike
		f.ReadRate = m.Sources.CommandRate() * w.patternKeys / float64(max(j.sample.HeldKeys(), 1))
	}
	loads := float64(w.keys) * shareRead(f.ReadRate/w.patternKeys, reloadSpan)
	if p != nil && !m.Sampling() && !m.Sources.HideHits() {
		loads = j.expectedReloads(p, w.cohort, f.ReadRate, w.patternKeys) * float64(w.keys) / float64(len(w.members))
	}
	f.ExpectedLoads = uint64(loads)
	return f, mayBeCache(p, w.name) && (judge.MayReach(loads, minKeys) || m.Now.Sub(m.Since) < max(quietWatch, w.start.Sub(m.Now)))
}

// drawnDue returns the wave of a pattern's drawn keys that is falling due at some time, or has just done so.
func (j *Judge) drawnDue(p *model.Pattern, at eventtime.Time) (c cohort, found bool) {
	i := slices.IndexFunc(j.drawn, func(w drawnWave) bool {
		return w.name == p.Name && at >= w.start.Add(-time.Second) && at.Sub(w.end) < reloadSpan
	})
	if i < 0 {
		return c, false
	}
	return cohort{start: j.drawn[i].start}, true
}
