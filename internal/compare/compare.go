// Package compare works out what changed between the masked reports of two runs.
package compare

import (
	"cmp"
	"slices"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// Reports compares two reports on whole inputs.
func Reports(before, after *report.Report) *report.Comparison {
	c := &report.Comparison{Before: runOf(before), After: runOf(after), Patterns: []report.PatternChange{}}
	for i, total := range after.Totals {
		c.Incidents = append(c.Incidents, report.KindChange{Kind: total.Kind, Before: before.Totals[i], After: total})
	}
	if !before.SawKeys() || !after.SawKeys() {
		c.Caveats = []string{"One of the runs shows no traffic of a cache, so patterns cannot be compared."}
		return c
	}
	var loads, seconds, reads [2]float64
	var untimed, mixed, hidden uint64
	for _, g := range match(inUse(before), inUse(after)) {
		p := g.change(c)
		c.Patterns = append(c.Patterns, p)
		for side, s := range g.sides {
			loads[side], reads[side] = loads[side]+float64(s.OriginLoads), reads[side]+float64(s.Reads)
		}
		if p.Seconds.Change == nil {
			untimed++
		} else {
			seconds[0], seconds[1] = seconds[0]+p.Seconds.Before.Total, seconds[1]+p.Seconds.After.Total
		}
		if !p.Logged && (g.sides[0].Logged || g.sides[1].Logged) {
			mixed++
		}
		if p.Status != "" && isOneHiddenKey(p.Pattern) {
			hidden++
		}
	}
	slices.SortStableFunc(c.Patterns, func(a, b report.PatternChange) int {
		return cmp.Or(report.ChangeFirst(a.Loads, b.Loads), report.ChangeFirst(a.Seconds, b.Seconds))
	})
	c.Total.Loads = change(c, amount(c.Before, loads[0], reads[0]), amount(c.After, loads[1], reads[1]))
	if untimed == 0 || seconds != [2]float64{} {
		c.Total.Seconds = change(c, amount(c.Before, seconds[0], reads[0]), amount(c.After, seconds[1], reads[1]))
	}

	c.Caveats = caveats(c, before, after)
	note := func(n uint64, text string) {
		if n > 0 {
			c.Caveats = append(c.Caveats, "For "+units.Counted(n, "pattern")+", "+text)
		}
	}
	note(untimed, "no load was timed in one run or both. That origin time is not known, and is left out of the total.")
	note(mixed, "only one run has the database's time, so load times are compared.")
	note(hidden, "the name is a digest that the other run lacks. Give both runs the same --keys and --kafka.secret-file.")
	return c
}

func runOf(r *report.Report) report.Run {
	run := report.Run{Start: r.Start, Seconds: r.End.Sub(r.Start).Seconds(), Estimated: r.Estimated}
	if r.Commands > 0 { // notifications alone show only the reads that miss
		for i := range r.Patterns {
			run.Reads += r.Patterns[i].Reads
		}
	}
	return run
}

func (g *group) change(c *report.Comparison) report.PatternChange {
	before, after := &g.sides[0], &g.sides[1]
	p := report.PatternChange{Pattern: g.name, Includes: g.includes}
	switch {
	case !g.present[0]:
		p.Status = report.New
	case !g.present[1]:
		p.Status = report.Gone
	}
	p.Loads = change(c, amount(c.Before, float64(before.OriginLoads), float64(before.Reads)), amount(c.After, float64(after.OriginLoads), float64(after.Reads)))

	// A load's time includes the network and the application, so it is never set against the database's.
	both := *before
	both.Add(after)
	p.Logged = both.Logged
	timeIn := func(run report.Run, s *report.PatternStats) *report.Amount {
		seconds := s.LoadSeconds * float64(s.OriginLoads)
		if p.Logged {
			seconds = s.OriginSeconds
		}
		if seconds == 0 && s.OriginLoads > 0 {
			return nil
		}
		return amount(run, seconds, float64(s.Reads))
	}
	p.Seconds = change(c, timeIn(c.Before, before), timeIn(c.After, after))
	return p
}

func amount(run report.Run, total, reads float64) *report.Amount {
	a := &report.Amount{Total: total}
	if run.Seconds > 0 {
		a.PerSecond = new(total / run.Seconds)
	}
	if run.Reads > 0 && reads > 0 {
		a.PerThousand = new(1000 * total / reads)
	}
	return a
}

func change(c *report.Comparison, before, after *report.Amount) report.Change {
	out := report.Change{Before: before, After: after}
	if before == nil || after == nil {
		return out
	}
	scale := 1.0
	if c.Before.Reads > 0 && c.After.Reads > 0 {
		scale = float64(c.After.Reads) / float64(c.Before.Reads)
	} else if c.Before.Seconds > 0 && c.After.Seconds > 0 {
		scale = c.After.Seconds / c.Before.Seconds
	}
	out.Change = new(after.Total - scale*before.Total)
	return out
}

// caveats lists how the runs differ in size, and in what they could see.
func caveats(c *report.Comparison, before, after *report.Report) []string {
	const tolerance = 1.1
	differ := func(a, b float64) bool { return max(a, b) > tolerance*min(a, b) }
	list := []string{}
	if differ(c.Before.Seconds, c.After.Seconds) || differ(float64(c.Before.Reads), float64(c.After.Reads)) {
		list = append(list, "The runs differ in length or traffic, so go by the rates and not by the totals.")
	}
	for _, run := range []struct {
		name       string
		own, other *report.Report
	}{{"the earlier run", before, after}, {"this run", after, before}} {
		if run.own.Estimated {
			list = append(list, "The counts of "+run.name+" are estimated from samples.")
		}
		if lost := run.own.Dropped.Events; lost > 0 {
			list = append(list, "The counts of "+run.name+" are too low: it lost "+units.Counted(lost, "event")+".")
		}
		for _, spot := range run.own.BlindSpots {
			text := "Only in " + run.name + ": " + spot.Reason
			shared := slices.ContainsFunc(run.other.BlindSpots, func(b report.BlindSpot) bool { return b.Reason == spot.Reason })
			if !shared && !slices.Contains(list, text) {
				list = append(list, text)
			}
		}
	}
	return list
}

// inUse leaves out the patterns that are only stored.
func inUse(r *report.Report) []report.PatternStats {
	return slices.DeleteFunc(slices.Clone(r.Patterns), func(p report.PatternStats) bool { return !p.HasTraffic() })
}
