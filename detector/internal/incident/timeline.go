package incident

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	// A timeline begins timelineLead before its incident. Its steps double in length whenever there would be more than maxSteps.
	timelineLead, maxSteps = 10 * time.Second, 180
	// Up to that many of the shortest steps, it is drawn anew each time. From then on, steps are added once they are lateCounts old.
	fineSpan, lateCounts = maxSteps * step, time.Second
	// The latest maxTimelines incidents keep theirs, and as many of the largest.
	maxTimelines = 100
	// An incident's current rate is that over rateSpan, up to when lookups have been settled.
	rateSpan, rateLag = 2 * time.Second, 2 * time.Second
)

// Chart says what an incident's timeline shows. What is nil shows as zero.
type Chart struct {
	Reads, Misses, Fills eventtime.Counts
	// Ahead, if set, points to how far the clock of those counts is ahead of the cache's.
	Ahead *time.Duration

	// drawnTo is how far the counts have been taken, and partial holds those that do not yet fill a step of the timeline.
	drawnTo eventtime.Time
	partial [3]uint64
}

// ChartOf returns the chart of a pattern's history, or of the cache's.
func ChartOf(h *model.History) Chart {
	return Chart{Reads: &h.Reads, Misses: &h.Misses, Fills: &h.Fills}
}

// draw brings an incident's timeline up to now.
func (l *Log) draw(in *Incident) {
	m, c := l.model, &in.Chart
	from, to := eventtime.Floor(max(in.Began.Add(-timelineLead), m.Since), step), min(m.Now, cmp.Or(in.Ended, m.Now).Add(timelineLead))
	t := in.Timeline
	switch {
	case t == nil || in.earlier == nil && m.Now.Sub(from) <= fineSpan+lateCounts:
		t, c.drawnTo, c.partial = &report.Timeline{Start: from.UTC(), StepSeconds: step.Seconds()}, from, [3]uint64{}
	case !m.Ending:
		to = min(to, m.Now.Add(-lateCounts))
	}
	if m.Ending {
		to = to.Add(step)
	}
	in.Timeline = c.extend(t, to)
}

// extend returns a copy of t that goes up to a time. Its last step is whole, since a part of one would look like a fall.
func (c *Chart) extend(t *report.Timeline, to eventtime.Time) *report.Timeline {
	start, width := eventtime.Time(t.Start.UnixNano()), max(time.Duration(t.StepSeconds*float64(time.Second)), step)
	lanes := [...][]uint32{append([]uint32{}, t.Reads...), append([]uint32{}, t.Misses...), append([]uint32{}, t.Fills...)}
	ahead := *cmp.Or(c.Ahead, new(time.Duration))
	for c.drawnTo = max(c.drawnTo, start.Add(width*time.Duration(len(lanes[0])))); c.drawnTo.Add(step) <= to; {
		if len(lanes[0]) >= maxSteps {
			width *= 2
			for i := range lanes {
				lanes[i] = pairUp(lanes[i])
			}
		}
		// What is older than the history, as after a restart, is taken in one piece and counts as zero.
		from := c.drawnTo
		stepEnd := start.Add(width * time.Duration(len(lanes[0])+1))
		c.drawnTo = min(stepEnd, eventtime.Floor(to, step))
		for i, counts := range [...]eventtime.Counts{c.Reads, c.Misses, c.Fills} {
			if counts != nil && to.Sub(c.drawnTo) < time.Minute {
				c.partial[i] += counts.Sum(max(from, to.Add(-time.Minute)).Add(ahead), c.drawnTo.Add(ahead))
			}
			if c.drawnTo == stepEnd {
				lanes[i], c.partial[i] = append(lanes[i], uint32(min(c.partial[i], math.MaxUint32))), 0
			}
		}
	}
	return &report.Timeline{Start: t.Start, StepSeconds: width.Seconds(), Reads: lanes[0], Misses: lanes[1], Fills: lanes[2]}
}

func pairUp(counts []uint32) []uint32 {
	for i := range len(counts) / 2 {
		counts[i] = uint32(min(uint64(counts[2*i])+uint64(counts[2*i+1]), math.MaxUint32))
	}
	return counts[:len(counts)/2]
}

// drawTimelines is for once a second. An incident that has just ended is followed for a little longer,
// to show the calm after it.
func (l *Log) drawTimelines() {
	for _, in := range l.open[max(len(l.open)-maxTimelines, 0):] {
		l.draw(in)
	}
	for _, in := range l.open {
		l.noteRate(in)
	}
	l.settling = slices.DeleteFunc(l.settling, func(in *Incident) bool {
		if l.model.Now.Sub(in.Ended) < timelineLead/2 && !l.model.Ending {
			return false
		}
		l.draw(in)
		l.Amend(in)
		return true
	})
}

// noteRate finds the current rate of an incident's loads. A hot key's judge gives its own.
func (l *Log) noteRate(in *Incident) {
	if in.Kind == report.HotKey || in.Standing {
		return
	}
	to := eventtime.Floor(l.model.Now, step)
	if to.Sub(in.Began) >= rateSpan+rateLag {
		to = to.Add(-rateLag)
	}
	in.CurrentRate = eventtime.Rate(&in.loads, max(to.Add(-rateSpan), eventtime.Floor(in.Began, step)), to, time.Second)
}

// ageTimeline is for an incident that is no longer among the latest. It keeps its timeline only while it is among the largest.
func (l *Log) ageTimeline(in *report.Incident) {
	if in.Timeline == nil {
		return
	}
	size := sized{in.ID, in.OriginLoads}
	at, _ := slices.BinarySearchFunc(l.largest, size, func(a, b sized) int { return cmp.Or(cmp.Compare(b.loads, a.loads), -1) })
	if l.largest = slices.Insert(l.largest, at, size); len(l.largest) <= maxTimelines {
		return
	}
	smallest := l.largest[maxTimelines].id
	l.largest = l.largest[:maxTimelines]
	for i := len(l.ended) - 1; i >= 0; i-- {
		if l.ended[i].ID == smallest {
			l.ended[i].Timeline = nil
			return
		}
	}
}

type sized struct {
	id    string
	loads uint64
}
