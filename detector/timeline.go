package detector

import (
	"cmp"
	"time"
)

const (
	// A timeline begins timelineLead before its incident, and covers timelineSpan at most.
	timelineLead, timelineSpan = 10 * time.Second, 45 * time.Second
	// maxTimelines is how many of the latest incidents keep theirs.
	maxTimelines = 100
)

// Timeline is the traffic around an incident: that of its pattern or, for an avalanche, of the whole
// cache. For an incident in a database's log alone, Fills holds the query's executions.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds float64   `json:"step_seconds"`
	Reads       []uint32  `json:"reads"`
	Misses      []uint32  `json:"misses"`
	Fills       []uint32  `json:"fills"`
}

// chart brings an incident's timeline up to now, until that is full.
func (d *Detector) chart(in *incident) {
	from := max(in.start.Add(-timelineLead), d.since)
	from -= from % instant(step)
	if in.Timeline != nil && d.now.Sub(from) > timelineSpan+time.Second {
		return
	}
	var none series
	var fills *series
	reads, misses, shift := &none, &none, time.Duration(0)
	switch {
	case in.Kind == Avalanche:
		reads, misses, fills = &d.history.reads, &d.history.misses, &d.history.fills
	case in.pattern != nil:
		reads, misses, fills = &in.pattern.history.reads, &in.pattern.history.misses, &in.pattern.history.fills
	default:
		fills, shift = &in.query.recent, d.log.skew.offset
	}
	to := min(d.now, from.Add(timelineSpan), cmp.Or(in.end, d.now).Add(timelineLead))
	if d.ending {
		to = to.Add(step)
	}
	counts := func(s *series) []uint32 {
		out := make([]uint32, max(to.Sub(from)/step, 0))
		for i := range out {
			at := from.Add(time.Duration(i)*step + shift)
			out[i] = uint32(s.Sum(at, at.Add(step)))
		}
		return out
	}
	in.Timeline = &Timeline{Start: from.UTC(), StepSeconds: step.Seconds(), Reads: counts(reads), Misses: counts(misses), Fills: counts(fills)}
}

// reviewCharts runs once a second. An incident that has just ended is followed for a little longer,
// to show the calm after it.
func (d *Detector) reviewCharts() {
	l := &d.incidents
	for _, in := range l.open[max(len(l.open)-maxTimelines, 0):] {
		d.chart(in)
	}
	kept := l.settling[:0]
	for _, in := range l.settling {
		if d.now.Sub(in.end) < timelineLead/2 && !d.ending {
			kept = append(kept, in)
			continue
		}
		d.chart(in)
		l.amend(in)
	}
	l.settling = kept
}
