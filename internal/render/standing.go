package render

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const standingTitle = "Standing"

// standing returns the conditions that are part of the ordinary day, costliest first. A report of the present
// leaves out those that are over.
func standing(r *report.Report) (all []*report.Incident) {
	for n := range r.Incidents {
		if i := &r.Incidents[n]; i.Standing && (i.Open() || !r.Rolling) {
			all = append(all, i)
		}
	}
	slices.SortStableFunc(all, func(a, b *report.Incident) int {
		return cmp.Or(cmp.Compare(originTime(b), originTime(a)), cmp.Compare(b.NormalRate, a.NormalRate))
	})
	return all
}

func standingByKind(r *report.Report) map[report.Kind]uint64 {
	counts := map[report.Kind]uint64{}
	for _, i := range standing(r) {
		counts[i.Kind]++
	}
	return counts
}

// standingCount sums them up, as in "Standing: 2 hot keys, 1 penetration". It is empty if there are none.
func standingCount(r *report.Report) string {
	counts := standingByKind(r)
	var kinds []string
	for _, kind := range report.Kinds() {
		if counts[kind] > 0 {
			kinds = append(kinds, units.Counted(counts[kind], KindName(kind)))
		}
	}
	if kinds == nil {
		return ""
	}
	return standingTitle + ": " + strings.Join(kinds, ", ")
}

func (d *document) standing(r *report.Report, c caches) {
	all := standing(r)
	if len(all) == 0 {
		return
	}
	d.heading(standingTitle)
	intro := "What is level counts as part of the ordinary day, and pages nobody."
	if !r.Rolling {
		intro += " But trouble that began before this look would seem the same."
	}
	d.say(intro)
	// Many hot keys have the same fixes, so those are told once for each kind.
	advised := map[report.Kind]bool{}
	leads := !slices.ContainsFunc(r.Incidents, func(i report.Incident) bool { return !i.Standing })
	for _, i := range all[:min(len(all), maxStories)] {
		lead := cacheLead(i.Cache)
		if d.severalDays && sameDay(i.Start, i.End) {
			lead += "On " + i.Start.UTC().Format(time.DateOnly) + ": "
		}
		d.say(lead + events(i) + place(i, c.of(i.Cache).nameNodes) + originSide(i))
		if i.Query != "" {
			d.add(statement, queryLine(i))
		}
		if advised[i.Kind] {
			continue
		}
		advised[i.Kind] = true
		if lasting := i.LastingFixes(); leads && !r.Rolling {
			d.fixes(aside, i.Advice)
		} else {
			d.fixes(aside, lasting[:min(len(lasting), 1)])
		}
	}
	d.more(len(all) - maxStories)
}

func standingStory(i *report.Incident) string {
	level, span := "a level rate", "since "+dated(i.Start) // it may be days
	if i.NormalRate > 0 {
		level = "about " + units.Rounded(i.NormalRate) + " a second"
	}
	if !i.Open() {
		span = "from " + between(i.Start, "to", i.End)
	}
	switch {
	case i.Kind == report.HotKey && i.Writes > i.Reads:
		return subject(i) + " is steadily hot: mostly writes, at " + level + hosts(i) + ", seen " + span + "."
	case i.Kind == report.HotKey:
		return subject(i) + " is steadily hot: mostly reads, at " + level + hosts(i) + ", seen " + span + "."
	}
	asked := "Ids of " + patterns(i) + " that do not exist are"
	if i.LogOnly() {
		asked = "Ids that are not in the database are"
	} else if i.Key != "" {
		asked = subject(i) + " does not exist, and is"
	}
	return asked + " steadily asked for, at " + level + hosts(i) + ": " + loads(i) + " " + span + "."
}
