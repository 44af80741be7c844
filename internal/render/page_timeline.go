package render

import (
	"fmt"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// timeline is the origin loads of the past, as bars. Lengths are in percent.
type timeline struct {
	Title, Peak, Step, BarWidth string
	Bars                        []bar
	// Unwatched are the spans in which drover was not running.
	Unwatched []span
	Ticks     [3]string
}

type bar struct {
	X, Y, Middle, Title string
	// Link and Grade are set if incidents began in it.
	Link, Grade string
}

type span struct{ X, Width string }

func (l *Live) timeline(title string, length, step time.Duration) timeline {
	const layout = "Jan 2 15:04"
	to := l.Now.UTC().Truncate(step).Add(step)
	from := to.Add(-length)
	steps := l.History.Loads("", from, to, step)
	var peak uint64
	for _, s := range steps {
		peak = max(peak, s.Loads)
	}
	width := func(d time.Duration) string { return fmt.Sprintf("%.2f%%", share(d, length)) }
	t := timeline{
		Title: title, Peak: units.Number(peak), Step: units.Seconds(step.Seconds()), BarWidth: width(step),
		Ticks: [3]string{from.Format(layout), from.Add(length / 2).Format(layout), to.Format(layout) + " UTC"},
	}
	unwatchedSince := from
	for n, s := range steps {
		end := s.Start.Add(step)
		if s.Watched {
			unwatchedSince = end
		} else if n == len(steps)-1 || steps[n+1].Watched {
			t.Unwatched = append(t.Unwatched, span{width(unwatchedSince.Sub(from)), width(end.Sub(unwatchedSince))})
		}
		if s.Loads == 0 && s.Incidents == 0 {
			continue
		}
		b := bar{
			X: width(s.Start.Sub(from)), Middle: width(s.Start.Sub(from) + step/2), Y: percent(98 - 72*float64(s.Loads)/float64(max(peak, 1))),
			Title: s.Start.UTC().Format(layout) + " UTC: " + units.Counted(s.Loads, "origin load"),
		}
		if s.Incidents > 0 {
			b.Title += ", " + units.Counted(uint64(s.Incidents), "incident") + " began"
			b.Link, b.Grade = l.listLink(queryOf(report.Filter{Since: s.Start, Until: end, Standing: new(false)})), string(report.Warning)
		}
		if s.Critical > 0 {
			b.Title, b.Grade = b.Title+", "+units.Number(uint64(s.Critical))+" critical", string(report.Critical)
		}
		t.Bars = append(t.Bars, b)
	}
	return t
}
