package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const (
	maxDueMarks = 100
	// minSpan is the narrowest shading, in percent, that can still be seen.
	minSpan = 0.8
)

// chart is the traffic around an incident. Reads have a lane of their own, as they would flatten the rest.
type chart struct {
	Of, Step string
	Steps    int
	Lanes    []lane
	// From and Width place the incident, in percent.
	From, Width string
	Ticks       [3]string
}

type lane struct {
	Peak   string
	Curves []curve
}

// curve is an SVG path with one unit of width for each step, and 100 of height.
type curve struct{ Class, Name, Path string }

func newChart(i *report.Incident, blind bool) *chart {
	t := i.Timeline
	if t == nil || len(t.Fills) == 0 {
		return nil
	}
	length := time.Duration(float64(len(t.Fills)) * t.StepSeconds * float64(time.Second))
	c := &chart{Of: bare(shortened(i.Pattern)), Step: units.Seconds(t.StepSeconds), Steps: len(t.Fills)}
	for n := range c.Ticks {
		c.Ticks[n] = clockAfter(i.Start, t.Start.Add(length*time.Duration(n)/2))
	}
	from, to := min(share(i.Start.Sub(t.Start), length), 100-minSpan), 100.0
	if !i.Open() {
		to = share(i.End.Sub(t.Start), length)
	}
	c.From, c.Width = percent(from), percent(max(to-from, minSpan))

	reads, misses, fills := series{"reads", "reads", t.Reads}, series{"misses", "misses", t.Misses}, series{"fills", "fills", t.Fills}
	switch {
	case i.LogOnly():
		c.Of, fills.name = "the query", "executions"
		c.Lanes = []lane{newLane(fills)}
	case blind && misses.peak() == 0: // a flat line would pass for a perfect hit ratio
		fills.name = "fills (misses are not seen)"
		c.Lanes = []lane{newLane(reads), newLane(fills)}
	default:
		c.Lanes = []lane{newLane(reads), newLane(misses, fills)}
	}
	if i.Kind == report.Avalanche {
		c.Of = "the whole cache"
	}
	return c
}

type series struct {
	class, name string
	counts      []uint32
}

func (s series) peak() (peak uint32) {
	for _, count := range s.counts {
		peak = max(peak, count)
	}
	return peak
}

func newLane(all ...series) lane {
	var peak uint32
	for _, s := range all {
		peak = max(peak, s.peak())
	}
	l := lane{Peak: units.Number(uint64(peak))}
	for _, s := range all {
		var path strings.Builder
		path.WriteString("M0 100")
		level := uint64(100)
		for n, count := range s.counts {
			if y := 100 - 100*uint64(count)/uint64(max(peak, 1)); y != level {
				fmt.Fprintf(&path, "H%dV%d", n, y)
				level = y
			}
		}
		fmt.Fprintf(&path, "H%dV100", len(s.counts))
		l.Curves = append(l.Curves, curve{s.class, s.name, path.String()})
	}
	return l
}

// plot is a lane of marks, placed in percent. Path, if set, joins them in a square of 100.
type plot struct {
	Class, Name, Peak, Path string
	// Alt says it in words.
	Alt   string
	Marks []mark
	Ticks []string
}

// mark is a dot, and an upright line from one height to another, if those are set. Its Label stands on the axis.
type mark struct{ X, Y, From, To, Class, Label, Title string }

// height places a value in a plot, which leaves some room above the peak.
func height(value, peak float64) float64 {
	if peak == 0 {
		return 100
	}
	return 100 - 90*value/peak
}

// newDueChart puts forecasts on an axis of time. The taller a mark, the more loads are expected.
func newDueChart(forecasts []report.Forecast, caches caches) plot {
	forecasts = largestWithin(forecasts, maxDueMarks)[:min(len(forecasts), maxDueMarks)]
	var peak uint64
	var furthest time.Duration
	for _, f := range forecasts {
		peak, furthest = max(peak, f.ExpectedLoads), max(furthest, caches.dueIn(&f))
	}
	// A round horizon keeps the axis still while the marks draw near.
	horizons := []time.Duration{time.Minute, 4 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour, 4 * time.Hour, 12 * time.Hour, day}
	n, _ := slices.BinarySearch(horizons, furthest)
	horizon := horizons[min(n, len(horizons)-1)]
	c := plot{
		Class: "due", Name: "Expected origin loads", Peak: units.Number(peak), Alt: "Timeline of the forecasts that the table lists",
		Ticks: []string{clock(caches.whole.now), "in " + units.Seconds(horizon.Seconds()/2), "in " + units.Seconds(horizon.Seconds())},
	}
	for _, f := range forecasts {
		y := percent(height(float64(f.ExpectedLoads), float64(peak)))
		c.Marks = append(c.Marks, mark{
			X: percent(share(caches.dueIn(&f), horizon)), Y: y, From: y, To: "100%",
			Title: fmt.Sprintf("%s %s of %s: %s", clock(f.DueAt), KindName(f.Kind), shortened(f.Pattern)+unmarked(inCache(f.Cache)), units.Counted(f.ExpectedLoads, "load")),
		})
	}
	return c
}

func share(part, whole time.Duration) float64 {
	return min(max(100*float64(part)/float64(whole), 0), 100)
}

func percent(p float64) string { return fmt.Sprintf("%.1f%%", p) }
