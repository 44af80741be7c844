package incident

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	// A timeline begins timelineLead before its incident, and covers timelineSpan at most.
	timelineLead, timelineSpan = 10 * time.Second, 45 * time.Second
	// maxTimelines is how many of the latest incidents keep theirs.
	maxTimelines = 100
)

// Chart says what an incident's timeline shows. What is nil shows as zero.
type Chart struct {
	Reads, Misses, Fills eventtime.Counts
	// Ahead, if set, points to how far the clock of those counts is ahead of the cache's.
	Ahead *time.Duration
}

// ChartOf returns the chart of a pattern's history, or of the cache's.
func ChartOf(h *model.History) Chart {
	return Chart{Reads: &h.Reads, Misses: &h.Misses, Fills: &h.Fills}
}

// draw brings an incident's timeline up to now, until that is full.
func (l *Log) draw(in *Incident) {
	m, c := l.model, &in.Chart
	from := eventtime.Floor(max(in.Began.Add(-timelineLead), m.Since), step)
	if in.Timeline != nil && m.Now.Sub(from) > timelineSpan+time.Second {
		return
	}
	to, first := min(m.Now, from.Add(timelineSpan), cmp.Or(in.Ended, m.Now).Add(timelineLead)), from
	if m.Ending {
		to = to.Add(step)
	}
	if c.Ahead != nil {
		first = first.Add(*c.Ahead)
	}
	counts := func(of eventtime.Counts) []uint32 {
		out := make([]uint32, max(to.Sub(from)/step, 0))
		for i := 0; i < len(out) && of != nil; i++ {
			at := first.Add(time.Duration(i) * step)
			out[i] = uint32(of.Sum(at, at.Add(step)))
		}
		return out
	}
	in.Timeline = &report.Timeline{Start: from.UTC(), StepSeconds: step.Seconds(), Reads: counts(c.Reads), Misses: counts(c.Misses), Fills: counts(c.Fills)}
}

// drawTimelines is for once a second. An incident that has just ended is followed for a little longer,
// to show the calm after it.
func (l *Log) drawTimelines() {
	for _, in := range l.open[max(len(l.open)-maxTimelines, 0):] {
		l.draw(in)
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
