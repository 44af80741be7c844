package render

import (
	"slices"
	"strings"

	"github.com/drover/drover/report"
)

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
