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
