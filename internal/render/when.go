package render

import (
	"fmt"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const day = 24 * time.Hour

func clock(t time.Time) string { return t.UTC().Format(time.TimeOnly) }

// dated is a time that needs nothing around it to be understood.
func dated(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func sameDay(a, b time.Time) bool { return a.Truncate(day).Equal(b.Truncate(day)) }

// clockAfter gives t its date, unless that is the date of a time that the reader has just been told.
func clockAfter(told, t time.Time) string {
	if sameDay(told, t) {
		return clock(t)
	}
	return dated(t)
}

// between joins two times with a word, and gives both their dates if those differ.
func between(from time.Time, word string, to time.Time) string {
	return clockAfter(to, from) + " " + word + " " + clockAfter(from, to)
}

// severalDays reports whether a time of day is not enough to place what r tells of.
func severalDays(r *report.Report) bool {
	dueLater := len(r.Forecasts) > 0 && !sameDay(r.End, r.Forecasts[len(r.Forecasts)-1].DueAt)
	return !r.Start.IsZero() && (!sameDay(r.Start, r.End) || dueLater)
}

func (d *document) clock(t time.Time) string {
	if d.severalDays {
		return dated(t)
	}
	return clock(t)
}

// ago rounds down, as people do.
func ago(age time.Duration) string {
	switch {
	case age < time.Second:
		return "just now"
	case age < time.Minute:
		return fmt.Sprintf("%d s ago", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	}
	return units.Counted(uint64(age/day), "day") + " ago"
}
