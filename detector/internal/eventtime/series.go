package eventtime

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/sketch"
)

// Time is a point in event time.
type Time = collector.Time

// Series counts something in each Step of the last minute.
type Series = sketch.Series[Time]

// Step is how often the work that depends on time runs, and the finest span that is counted.
const Step = sketch.SeriesStep

// Counts is a Series that can only be read.
type Counts interface{ Sum(from, to Time) uint64 }

// Floor returns the start of the span, such as a Step, that holds t.
func Floor(t Time, span time.Duration) Time { return t - t%Time(span) }

// IsWhole reports whether a span, such as a second, begins at t.
func IsWhole(t Time, span time.Duration) bool { return Floor(t, span) == t }

// Rate returns the count a second from one time to another. So that a moment does not stand for
// much, the count is spread over least if the span is shorter.
func Rate(counts Counts, from, to Time, least time.Duration) float64 {
	return float64(counts.Sum(from, to)) / max(to.Sub(from), least).Seconds()
}

// LastSecond returns the count of the second before t.
func LastSecond(counts Counts, t Time) uint64 { return counts.Sum(t.Add(-time.Second), t) }

// Rise returns the start of the span up to a time in which the count is furthest above a rate. Without one, it returns to.
func Rise(counts Counts, from, to Time, rate float64) (start Time) {
	start = to
	var sum, most float64
	for t := to.Add(-Step); t >= Floor(from, Step); t = t.Add(-Step) {
		if sum += float64(counts.Sum(t, t.Add(Step))) - rate*Step.Seconds(); sum > most {
			start, most = t, sum
		}
	}
	return start
}

// Less returns the counts of all that are not among some.
func Less(all, some Counts) Counts { return less{all, some} }

type less struct{ all, some Counts }

func (l less) Sum(from, to Time) uint64 {
	all := l.all.Sum(from, to)
	return all - min(l.some.Sum(from, to), all)
}

// Both returns the sum of two counts.
func Both(a, b Counts) Counts { return both{a, b} }

type both struct{ a, b Counts }

func (c both) Sum(from, to Time) uint64 { return c.a.Sum(from, to) + c.b.Sum(from, to) }
