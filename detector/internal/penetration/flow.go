package penetration

import (
	"cmp"
	"math"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/normal"
)

const (
	// catchUp is the most seconds that are learned at once, as a pattern is reviewed only while it has traffic.
	catchUp = 30 * time.Second
	// An incident begins where its lookups reach a third of their mean, so that stray ones before it do not date it.
	onsetShare = 3
	// A pattern is in ordinary use if it has a hit for every absentPerHit lookups of absent ids.
	absentPerHit = 10
	// On a sampled server, a new flow must have added a third of its rate to the least rate of misses in the missSpans before it.
	addedShare, missSpans = 3, 4
	// Suspects that explain four fifths of a flow are taken to be all of it, since the rest may be only their jitter.
	explainedShare = 0.8
)

// flow is a pattern's normal lookups of absent ids.
type flow struct {
	absent, hits normal.Level
	days         normal.Days
	// learnedTo is the end of the last second that was looked at. The seconds since aboveFrom have been kept out.
	learnedTo, aboveFrom eventtime.Time
	// since is when the flow reached the threshold, and lastHigh when it last was above half of that.
	since, lastHigh eventtime.Time
	// recalled is what it was when the run before this one ended, if that was just now.
	recalled *Memory
}

// level is what is normal for some span: a rate, and how far above it is still level.
type level struct{ rate, margin float64 }

func hitRate(p *model.Pattern, from, to eventtime.Time) float64 {
	h := &p.History
	if p.HitsUnseen() { // its fills are the only sign of ordinary use
		return eventtime.Rate(&h.FirstFills, from, to, step)
	}
	return max(eventtime.Rate(&h.Reads, from, to, step)-eventtime.Rate(&h.Misses, from, to, step), 0)
}

// levelIn allows for more traffic, which brings its share of absent ids.
func (f *flow) levelIn(p *model.Pattern, from, to eventtime.Time) level {
	hits := hitRate(p, from, to)
	growth := max((hits-math.Sqrt(hits/to.Sub(from).Seconds()))/max(f.hits.Rate(), 1), 1)
	return level{growth * f.absent.Rate(), max(growth*f.absent.WideMargin(p.Thresholds.ScanFor), p.Thresholds.ScanRate)}
}

// begin is for a pattern's first lookup of an absent id. Until then the normal was none, unless nobody was watching or reading.
func (f *flow) begin(m *model.Model, p *model.Pattern, at eventtime.Time) {
	f.learnedTo = eventtime.Floor(at, step).Add(step)
	before := at.Add(-time.Second)
	if m.Sampling() { // it takes windows a while to show a flow
		before = at.Add(-p.Thresholds.ScanFor)
	}
	hits, misses := hitRate(p, at, m.Now), eventtime.Rate(&p.History.Misses, at, m.Now, step)
	firstRead := !p.ReadBefore(before, m.Now) && absentPerHit*hits >= misses && hits > 0
	switch was := f.recalled; {
	case was != nil && at.Sub(m.Since) < normal.Linger && (was.Risen || m.KnewInUse(p)):
		if f.absent, f.hits = was.Absent.Level(), was.Hits.Level(); !f.absent.Known() {
			f.absent = normal.Since(0, time.Minute)
		}
	case !firstRead && !m.FromTheStart(p.Node, at):
		f.absent = normal.Since(0, at.Sub(m.Since))
	}
}

// learn takes in the whole seconds up to a time, less the rate of the suspects. It returns the lookups that it took for normal.
func (f *flow) learn(p *model.Pattern, to eventtime.Time, suspected func(eventtime.Time) float64, frozen bool) (lookups float64) {
	h, threshold := &p.History, p.Thresholds.ScanRate
	for f.learnedTo = max(f.learnedTo, to.Add(-catchUp)); f.learnedTo.Add(time.Second) <= to; {
		from := f.learnedTo
		f.learnedTo = from.Add(time.Second)
		if h.Reads.Sum(from, f.learnedTo) == 0 {
			continue
		}
		rate, odd := float64(h.Absent.Sum(from, f.learnedTo)), suspected(f.learnedTo)
		if odd > 0 && !f.absent.Known() { // their rate is a mean, so a burst of theirs would become the first normal
			rate = min(rate, eventtime.Rate(&h.Absent, from, to, step))
		}
		if odd >= explainedShare*rate {
			rate = 0
		} else {
			rate -= odd
		}
		usual := f.levelIn(p, from, f.learnedTo)
		if above := f.absent.Known() && rate >= usual.rate+usual.margin/2; !above && !frozen {
			f.aboveFrom = 0
		} else if f.aboveFrom = cmp.Or(f.aboveFrom, from); frozen || rate >= usual.rate+usual.margin && from.Sub(f.aboveFrom) < normal.Settled {
			rate = usual.rate
			f.noteRate(rate, threshold, from)
			lookups += rate
			continue
		}
		f.learnSecond(p, rate, from)
		f.noteRate(rate, threshold, from)
		lookups += rate
	}
	return lookups
}

func (f *flow) learnSecond(p *model.Pattern, rate float64, second eventtime.Time) {
	standing := f.absent.Rate() >= p.Thresholds.ScanRate
	if standing && rate < p.Thresholds.ScanRate/2 {
		if second.Sub(f.lastHigh) < normal.Linger {
			return // its pauses say nothing of how high it is in between
		}
		f.absent, f.hits = normal.Level{}, normal.Level{} // it is over
	}
	f.absent.Learn(rate, standing)
	f.hits.Learn(hitRate(p, second, second.Add(time.Second)), standing)
}

func (f *flow) noteRate(rate, threshold float64, second eventtime.Time) {
	if rate < threshold/2 {
		return
	}
	if second.Sub(f.lastHigh) > normal.Linger {
		f.since = second
	}
	if f.lastHigh = second.Add(time.Second); f.absent.Rate() >= threshold {
		f.days.Note(second, f.absent.Rate())
	}
}

// accept makes the rates of a span the normal.
func (f *flow) accept(p *model.Pattern, from, to eventtime.Time) {
	h, span := &p.History, to.Sub(from)
	f.absent.Accept(eventtime.Rate(&h.Absent, from, to, step), span)
	f.hits, f.aboveFrom = normal.Since(hitRate(p, from, to), span), 0
}

// rise finds lookups above the normal that fill the threshold's span up to a time, and returns when they began.
func (f *flow) rise(p *model.Pattern, earliest, to eventtime.Time) (start eventtime.Time, usual level, found bool) {
	absent, from := &p.History.Absent, to.Add(-p.Thresholds.ScanFor)
	if from < earliest || !f.absent.Known() {
		return 0, usual, false
	}
	usual = f.levelIn(p, from, to)
	mean := eventtime.Rate(absent, from, to, step) - usual.rate
	if mean < usual.margin {
		return 0, usual, false
	}
	// One burst is not enough.
	for t := from; t < to; t = t.Add(time.Second) {
		if eventtime.Rate(absent, t, min(t.Add(time.Second), to), step) < usual.rate+usual.margin/2 {
			return 0, usual, false
		}
	}
	// The verdict may have had to wait for evidence that the pattern is a cache.
	start = eventtime.Rise(absent, max(earliest, to.Add(-model.UsualSpan)), to, usual.rate+mean/onsetShare)
	return start, usual, start <= from
}

// addsMisses reports whether a flow that windows have shown is new. If there are no more misses than before, it was only unseen.
func addsMisses(p *model.Pattern, start, to eventtime.Time, usual level) bool {
	h, span := &p.History, p.Thresholds.ScanFor
	misses, least := eventtime.Rate(&h.Misses, start, to, step), math.Inf(1)
	// The share of a flow that windows show wavers, while its misses are counted exactly.
	before, known := p.UsualRate(&h.Misses, start)
	if !known && usual.rate > 0 {
		return false
	}
	if start.Add(-span) >= p.WatchedSince() { // an earlier scan may be in the usual rate
		before = min(before, eventtime.Rate(&h.Misses, start.Add(-span), start, step))
	}
	if usual.rate >= p.Thresholds.ScanRate && misses-before < usual.margin {
		return false
	}
	for end := start; end.Sub(start) > -missSpans*span && end.Add(-time.Second) >= p.WatchedSince(); end = end.Add(-span) {
		least = min(least, eventtime.Rate(&h.Misses, max(end.Add(-span), p.WatchedSince()), end, step))
	}
	added := eventtime.Rate(&h.Absent, start, to, step) - usual.rate
	return math.IsInf(least, 1) || misses-least >= added/addedShare
}
