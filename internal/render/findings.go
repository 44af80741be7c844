package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxFindings = 5

// findingProse marks the names in a finding's text. They may hold backticks, so they are found whole, the longest first.
func findingProse(f *report.Finding) string {
	names := only([]string{f.Keyspace, f.Pattern, f.Key, f.Query}, func(name string) bool { return name != "" })
	slices.SortFunc(names, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, name := range names {
		pairs = append(pairs, "`"+name+"`", quoted(shortened(name)))
	}
	return strings.NewReplacer(pairs...).Replace(f.Text)
}

// findingsVerdict counts the findings of a day with no incident.
func findingsVerdict(findings []report.Finding) string {
	switch len(findings) {
	case 0:
		return ""
	case 1:
		return " 1 change is worth making."
	}
	return " " + units.Number(uint64(len(findings))) + " changes are worth making."
}

// findings numbers the best, taken from the caches in turn.
func (d *document) findings(all []report.Finding) {
	if len(all) == 0 {
		return
	}
	d.heading(findingsTitle + ", best saving first")
	for place, n := range inTurn(all, maxFindings, func(f report.Finding) string { return f.Cache })[:min(len(all), maxFindings)] {
		f := &all[n]
		d.add(hanging, fmt.Sprintf("%d. %s%s Fix: %s.", place+1, cacheLead(f.Cache), findingProse(f), fixName(report.Advice{Fix: f.Fix})))
	}
	d.more(len(all) - maxFindings)
}
