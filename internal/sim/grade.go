package sim

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// grader marks the reports of one view against the truth.
type grader struct {
	world  *world
	view   View
	result *Result
}

func (g grader) fault(format string, args ...any) {
	g.result.Faults = append(g.result.Faults, Fault{g.view, fmt.Sprintf(format, args...)})
}

// clock gives a time as seconds into the watch.
func (g grader) clock(t collector.Time) string {
	return fmt.Sprintf("%.2fs", t.Sub(g.world.wire[0].time).Seconds())
}

func declaresBlind(r *report.Report, kind report.Kind) bool {
	return slices.Contains(r.Unseen(), kind)
}

func (g grader) incidents(r *report.Report) {
	taken := make([]bool, len(r.Incidents))
	for _, ep := range g.world.episodes {
		tally := g.result.Score.of(g.view, ep.kind)
		excused := g.view.hides(ep, declaresBlind(r, ep.kind))
		var match *report.Incident
		for i := range r.Incidents {
			if !taken[i] && ep.matches(&r.Incidents[i]) {
				taken[i], match = true, &r.Incidents[i]
				tally.Reported++
				break
			}
		}
		if excused {
			if tally.Excused++; match != nil {
				tally.FoundAnyway++
			}
			continue
		}
		tally.Episodes++
		what := fmt.Sprintf("%s of %s at %s", ep.kind, cmp.Or(ep.key, ep.example), g.clock(ep.start))
		if match == nil {
			g.fault("missed the %s (%d loads)", what, ep.loads)
			continue
		}
		tally.Found++
		if flaws := g.flaws(ep, match); len(flaws) > 0 {
			g.fault("%s: %s", what, strings.Join(flaws, ", "))
		} else {
			tally.Exact++
		}
	}
	for i := range r.Incidents {
		if taken[i] {
			continue
		}
		in, verdict := &r.Incidents[i], "false alarm"
		if g.isFair(in, r) {
			continue
		}
		if slices.ContainsFunc(g.world.episodes, func(ep *episode) bool { return ep.matches(in) }) {
			verdict = "second incident for one episode"
		}
		if in.Standing {
			verdict = "false alarm, though standing"
		}
		tally := g.result.Score.of(g.view, in.Kind)
		tally.Reported++
		tally.False++
		g.fault("%s: %s of %s at %s (%d loads, cause %q)",
			verdict, in.Kind, cmp.Or(in.Key, in.Pattern), g.clock(collector.TimeOf(in.Start)), in.OriginLoads, in.Cause)
	}
}

// isFair reports whether an incident with no episode is true all the same: a standing condition that the scenario has, or a surge
// of unknown cause where the view cannot show the real one.
func (g grader) isFair(in *report.Incident, r *report.Report) bool {
	if in.Standing {
		return slices.Contains(g.world.standing, in.Kind)
	}
	return in.Kind == report.Avalanche && in.Cause == report.CauseUnknown && slices.ContainsFunc(g.world.episodes, func(ep *episode) bool {
		return ep.overlaps(in) && g.view.hides(ep, declaresBlind(r, ep.kind))
	})
}

func (ep *episode) overlaps(in *report.Incident) bool {
	return collector.TimeOf(in.Start) <= ep.end && (in.Open() || collector.TimeOf(in.End) >= ep.start.Add(-second))
}

func (ep *episode) matches(in *report.Incident) bool {
	switch {
	case in.Kind != ep.kind || in.Standing || !ep.overlaps(in):
		return false
	case ep.key != "" && (in.Key != "" || ep.noun == ""):
		return in.Key == ep.key
	default:
		return ep.noun == "" || covers(in.Pattern, ep.noun, ep.example)
	}
}

// covers reports whether a glob matches a key, and is narrow enough to name the key's noun.
func covers(glob, noun, key string) bool {
	expr := "^" + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + "$"
	matched, err := regexp.MatchString(expr, key)
	return err == nil && matched && strings.Contains(glob, noun)
}

// flaws lists what is wrong in an incident that is right to exist.
func (g grader) flaws(ep *episode, in *report.Incident) (flaws []string) {
	add := func(format string, args ...any) { flaws = append(flaws, fmt.Sprintf(format, args...)) }
	if late := collector.TimeOf(in.DetectedAt).Sub(ep.seenBy); late > 0 {
		add("seen %v too late", late.Round(ms))
	}
	// Windows seldom hold the one write that sets off a surge.
	unseenWrite := in.Cause == report.CauseUnknown && (g.view == Sampled || g.view == Notifications)
	if ep.cause != "" && in.Cause != ep.cause && (g.view.seesRemovals() || !ep.obscure) && !unseenWrite {
		add("cause %q, not %q", in.Cause, ep.cause)
	}
	if ep.key != "" && in.Key == "" {
		add("names no key")
	}
	tolerance := g.view.tolerance()
	if ep.kind != report.Stampede {
		tolerance = max(tolerance, 0.2) // its tail is lost among the ordinary loads
	}
	if (ep.kind == report.Stampede || ep.counted) && math.Abs(float64(in.OriginLoads)-float64(ep.loads)) > tolerance*float64(ep.loads) {
		add("%d loads, not %d", in.OriginLoads, ep.loads)
	}
	if ep.kind == report.Stampede && in.Unconfirmed != ep.unfilled {
		add("unconfirmed is %t", in.Unconfirmed)
	}
	if ep.trigger != "" && (g.view == Stream || g.view == Monitor) && !strings.Contains(in.Trigger.Key, ep.trigger) {
		add("the trigger is %q, not %q", in.Trigger.Key, ep.trigger)
	}
	if len(ep.clients) > 0 && g.view != Notifications && (len(in.Clients) == 0 || !slices.Contains(ep.clients, in.Clients[0].Host)) {
		add("names the clients %v, not %v", in.Clients, ep.clients)
	}
	return flaws
}

func (g grader) forecast(o outlook, r *report.Report) {
	if g.view == Notifications || !g.view.seesRemovals() && declaresBlind(r, o.kind) {
		return
	}
	tally := g.result.Score.of(g.view, o.kind)
	tally.Outlooks++
	if flaw := g.forecastFlaw(o, r.Forecasts); flaw != "" {
		g.fault("forecast of the %s of %s, taken at %s: %s", o.kind, o.key.name, g.clock(o.at), flaw)
	} else {
		tally.Foreseen++
	}
}

func (g grader) forecastFlaw(o outlook, forecasts []report.Forecast) string {
	key := string(o.key.name)
	i := slices.IndexFunc(forecasts, func(f report.Forecast) bool {
		return f.Kind == o.kind && (f.Key == key || o.noun != "" && covers(f.Pattern, o.noun, key))
	})
	switch {
	case o.from == 0 && i >= 0:
		return "the key has shown single-flight, and is forecast all the same"
	case o.from == 0:
		return ""
	case i < 0:
		return "there is none"
	}
	f := forecasts[i]
	if due := collector.TimeOf(f.DueAt); due < o.from.Add(-time.Second) || due > o.to.Add(time.Second) {
		return fmt.Sprintf("due at %s, not %s", g.clock(due), g.clock(o.from))
	}
	actual := 0
	for _, ep := range g.world.episodes {
		if ep.kind == o.kind && ep.start.Sub(o.from).Abs() < 2*second {
			actual = ep.loads
		}
	}
	near := func(loads float64) bool {
		return float64(f.ExpectedLoads) >= loads/2 && float64(f.ExpectedLoads) <= loads*2
	}
	if !near(float64(actual)) && !near(o.loads) {
		return fmt.Sprintf("%d loads, not %d (%.0f reads/s, load of %.3fs, assumed %t)",
			f.ExpectedLoads, actual, f.ReadRate, f.LoadSeconds, f.LoadAssumed)
	}
	return ""
}
