package render

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxChanges = 20

// comparison says what changed since an earlier run.
func (d *document) comparison(c *report.Comparison) {
	if c == nil {
		return
	}
	d.heading("Comparison")
	d.say("Before: " + runSize(c.Before) + ". After: " + runSize(c.After) + ".")
	for _, caveat := range c.Caveats {
		d.say(ownQuotes(caveat))
	}
	d.changes("Change in origin loads", c, func(p report.PatternChange) report.Change { return p.Loads }, fewDigits)
	d.changes("Change in origin time", c, func(p report.PatternChange) report.Change { return p.Seconds }, func(s float64) string {
		switch {
		case s == 0:
			return "none"
		case s < 0.001:
			return fewDigits(1000*s) + " ms"
		}
		return units.Seconds(s)
	})
	kinds := slices.DeleteFunc(slices.Clone(c.Incidents), func(k report.KindChange) bool {
		return k.Before.Incidents+k.Before.Standing+k.After.Incidents+k.After.Standing == 0
	})
	table(d, "Change in incidents", "incidents\tcritical\tstanding\tkind", kinds, len(kinds), func(k report.KindChange) string {
		both := func(before, after uint64) string { return units.Number(before) + " → " + units.Number(after) + "\t" }
		return both(k.Before.Incidents, k.After.Incidents) + both(k.Before.Critical, k.After.Critical) + both(k.Before.Standing, k.After.Standing) + KindName(k.Kind)
	})
}

func runSize(r report.Run) string {
	if r.Reads == 0 {
		return units.Seconds(r.Seconds)
	}
	return about(r.Estimated) + units.Counted(r.Reads, "read") + " in " + units.Seconds(r.Seconds)
}

// changes adds a table of one quantity. It leaves out the patterns that both runs have without a load.
func (d *document) changes(title string, c *report.Comparison, of func(report.PatternChange) report.Change, write func(float64) string) {
	rows := slices.DeleteFunc(slices.Clone(c.Patterns), func(p report.PatternChange) bool {
		return p.Status == "" && p.Loads.Before.Total+p.Loads.After.Total == 0
	})
	slices.SortStableFunc(rows, func(a, b report.PatternChange) int { return report.ChangeFirst(of(a), of(b)) })
	if len(rows) > 1 {
		rows = slices.Insert(rows, 0, c.Total)
	}
	table(d, title, "total\tper 1,000 reads\tchange\ta second\tchange\tpattern", rows, maxChanges, func(p report.PatternChange) string {
		var totals, perThousand, perSecond [2]*float64
		for side, a := range []*report.Amount{of(p).Before, of(p).After} {
			if a != nil {
				totals[side], perThousand[side], perSecond[side] = &a.Total, a.PerThousand, a.PerSecond
			}
		}
		name := "all patterns"
		if p.Loads != c.Total.Loads {
			name = changedPattern(&p)
		}
		return strings.Join([]string{
			fromTo(totals, p.Status, write), fromTo(perThousand, p.Status, write), growth(perThousand, p.Status),
			fromTo(perSecond, p.Status, write), growth(perSecond, p.Status), name,
		}, "\t")
	})
}

func changedPattern(p *report.PatternChange) string {
	text := bare(shortened(p.Pattern))
	var names []string
	for _, name := range p.Includes[:min(len(p.Includes), maxNames)] {
		names = append(names, bare(shortened(name)))
	}
	if more := len(p.Includes) - len(names); more > 0 {
		names = append(names, strconv.Itoa(more)+" more")
	}
	if len(names) > 0 {
		text += ", with " + strings.Join(names, ", ")
	}
	return text
}

// fromTo writes ? for what is not known, and - for the run that lacks the pattern.
func fromTo(values [2]*float64, status report.Presence, write func(float64) string) string {
	cells := []string{"?", "?"}
	for side, absent := range []report.Presence{report.New, report.Gone} {
		if status == absent {
			cells[side] = "-"
		} else if values[side] != nil {
			cells[side] = write(*values[side])
		}
	}
	return strings.Join(cells, " → ")
}

func growth(values [2]*float64, status report.Presence) string {
	switch before, after := values[0], values[1]; {
	case status != "":
		return string(status)
	case before == nil || after == nil:
		return "?"
	case *before == 0 && *after > 0:
		return "up"
	case math.Abs(*after-*before) <= 0.0005**before:
		return "0%"
	case *after > *before:
		return "+" + units.Percent(*after / *before - 1)
	case *after > 0 && *after < 0.01**before: // it must not read as all gone
		return "-" + strconv.FormatFloat(min(100 - 100**after / *before, 99.9), 'f', 1, 64) + "%"
	default:
		return "-" + units.Percent(1 - *after / *before)
	}
}

// fewDigits is units.Rounded, but keeps two digits of a small figure.
func fewDigits(f float64) string {
	if f == 0 || f >= 1 {
		return units.Rounded(f)
	}
	return strconv.FormatFloat(f, 'f', 1-int(math.Floor(math.Log10(f))), 64)
}
