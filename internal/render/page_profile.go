package render

import (
	"fmt"
	"slices"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// maxProfiles is the number of patterns that have a section in a file.
const maxProfiles = 10

// profile is all that is known of a pattern. It has no Facts if the report lacks it.
type profile struct {
	ID, Name, Cache, Traffic string
	Facts                    []fact
	Lists                    []list
	Incidents                incidentsLink
	PublicLink               string
}

// pattern returns the figures of a pattern, or nil.
func (p *page) pattern(f report.Filter) *report.PatternStats {
	for n := range p.report.Patterns {
		if s := &p.report.Patterns[n]; s.Pattern == f.Pattern && s.Cache == f.Cache {
			return s
		}
	}
	return nil
}

// addProfiles gives a file a section for the patterns of the best findings, and then for the costliest.
func (p *page) addProfiles() {
	var wanted []*report.PatternStats
	for _, f := range p.report.Findings {
		if aboutPattern(&f) {
			wanted = append(wanted, p.pattern(report.Filter{Pattern: f.Pattern, Cache: f.Cache}))
		}
	}
	for _, s := range append(wanted, costliestFirst(p.report.Patterns)...) {
		if s != nil && len(p.profiled) < maxProfiles && !slices.Contains(p.profiled, filterOf(s)) {
			p.profiled = append(p.profiled, filterOf(s))
			pr := p.profile(s)
			pr.ID = fmt.Sprint("pattern-", len(p.profiled))
			p.Profiles = append(p.Profiles, pr)
		}
	}
}

func (p *page) profile(s *report.PatternStats) profile {
	pr := profile{Name: Cut(legible(s.Pattern), maxQueryLength), Cache: s.Cache, Facts: p.facts(s)}
	pr.Traffic = fmt.Sprintf("%s and %s of %s%s%s.", units.Counted(s.Reads, "read"), units.Counted(s.Writes, "write"),
		units.Counted(s.DistinctKeys, "key"), p.window(s.Cache), fromSamples(s.Estimated))
	own := partAbout(p.report, s)
	pr.Lists = p.findings(own.Findings, nil)
	why := newList(section{Title: "Why it loads"})
	if why.Causes = causesOf(s.LoadsByCause); len(why.Causes) == 0 {
		why.Lines = []line{{paragraph, "No origin load was seen" + p.window(s.Cache) + "."}}
	}
	pr.Lists = append(pr.Lists, why, p.ttlCurve(s))
	if p.Live != nil { // a file has them once, for all patterns
		if pr.Lists = append(pr.Lists, p.memoryCurves(own)...); len(own.MemoryOptions) == 0 {
			pr.Lists = append(pr.Lists, newList(section{Title: memoryTitle, Lines: []line{{paragraph, noMemoryCurve}}}))
		}
	}
	d := document{severalDays: severalDays(p.report), lookalikes: lookalikesAmong(listedNames(own))}
	d.due(own.Forecasts, p.caches)
	d.queries(own.Queries, own.Log)
	d.bigKeys(own.BigKeys)
	d.topKeys(own)
	d.notes(own.Notes)
	pr.Lists = append(pr.Lists, p.lists(&d, own)...)
	return pr
}

// partAbout returns what r's lists say of one pattern.
func partAbout(r *report.Report, s *report.PatternStats) *report.Report {
	its := func(cache, pattern string) bool { return cache == s.Cache && pattern == s.Pattern }
	return &report.Report{
		Rolling: r.Rolling, Estimated: s.Estimated, Log: r.Log,
		Findings:      only(r.Findings, func(f report.Finding) bool { return its(f.Cache, f.Pattern) && aboutPattern(&f) }),
		Forecasts:     only(r.Forecasts, func(f report.Forecast) bool { return its(f.Cache, f.Pattern) }),
		Queries:       only(r.Queries, func(q report.Query) bool { return its(q.Cache, q.Pattern) && q.Pattern != "" }),
		Notes:         only(r.Notes, func(n report.Note) bool { return its(n.Cache, n.Pattern) && n.Pattern != "" }),
		TopKeys:       only(r.TopKeys, func(k report.TopKey) bool { return its(k.Cache, k.Pattern) }),
		BigKeys:       only(r.BigKeys, func(k report.BigKey) bool { return its(k.Cache, k.Pattern) }),
		MemoryOptions: only(r.MemoryOptions, func(o report.MemoryOption) bool { return o.Cache == s.Cache }),
	}
}
