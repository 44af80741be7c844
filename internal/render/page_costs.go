package render

import (
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const (
	findingsTitle   = "Findings"
	memoryTitle     = "Memory"
	maxPageFindings = 10
)

// findingRow is a finding as a page shows it. Link leads to what it is about.
type findingRow struct{ Saves, Of, Text, Link, LinkText string }

// findings returns one list, or none.
func (p *page) findings(all []report.Finding, subjectOf func(*report.Finding) (link, text string)) []list {
	if len(all) == 0 {
		return nil
	}
	l := newList(section{Title: findingsTitle + ", best saving first", More: p.pointer(andMore(len(all) - maxPageFindings))})
	for _, f := range all[:min(len(all), maxPageFindings)] {
		row := findingRow{Text: cacheLead(f.Cache) + findingProse(&f)}
		if row.Saves, row.Of = saves(f.Saving); subjectOf != nil {
			row.Link, row.LinkText = subjectOf(&f)
		}
		l.Findings = append(l.Findings, row)
	}
	return []list{l}
}

func aboutMemory(f *report.Finding) bool {
	return f.Kind == report.MoreMemory || f.Kind == report.LessMemory
}

func aboutPattern(f *report.Finding) bool { return f.Kind != report.UncachedQuery && !aboutMemory(f) }

// subjectOf leads from a finding to its pattern, or to one of the lists beside it.
func (p *page) subjectOf(f *report.Finding, beside []list) (link, text string) {
	if aboutPattern(f) {
		return p.patternLink(report.Filter{Pattern: f.Pattern, Cache: f.Cache}), "See the pattern"
	}
	id, text := "uncached-queries", "See the queries"
	if aboutMemory(f) {
		id, text = memoryID(f.Cache, f.Keyspace), "See the curve"
	}
	if slices.ContainsFunc(beside, func(l list) bool { return l.ID == id }) {
		return "#" + id, text
	}
	return "", ""
}

func saves(s report.Saving) (amount, of string) {
	switch {
	case s.OriginSecondsPerMinute > 0:
		return units.Seconds(s.OriginSecondsPerMinute), "of database time a minute"
	case s.LoadsPerMinute > 0:
		return units.Rounded(s.LoadsPerMinute), "origin loads a minute"
	case s.GrowthPerHour > 0:
		return inBytes(s.GrowthPerHour), "of growth an hour"
	case s.BytesPerSecond > 0:
		return inBytes(s.BytesPerSecond), "of traffic a second"
	case s.Bytes > 0:
		return humanize.Bytes(s.Bytes), "of memory"
	}
	return "", "Saving not known yet"
}

// cause is a part of a bar of loads. Lengths are in percent.
type cause struct {
	Class, Name, Meaning, X, Width, Share string
	Loads                                 uint64
}

// causesOf returns those that had loads.
func causesOf(c report.Causes) []cause {
	causes := only([]cause{
		{Loads: c.Expiry, Class: "expiry", Name: "expiry", Meaning: "its TTL ran out"},
		{Loads: c.Eviction, Class: "eviction", Name: "eviction", Meaning: "Redis dropped it to make room"},
		{Loads: c.Invalidation, Class: "invalidation", Name: "invalidation", Meaning: "it was deleted or flushed"},
		{Loads: c.Duplicate, Class: "duplicate", Name: "duplicate", Meaning: "another request was already loading it"},
		{Loads: c.Absent, Class: "absent", Name: "absent id", Meaning: "the id does not exist"},
		{Loads: c.FirstUse, Class: "first-use", Name: "first use", Meaning: "drover had not seen the key cached"},
		{Loads: c.Unknown, Class: "unknown", Name: "unknown", Meaning: "drover could not tell"},
	}, func(c cause) bool { return c.Loads > 0 })
	var all, before float64
	for _, c := range causes {
		all += float64(c.Loads)
	}
	for n := range causes {
		c, part := &causes[n], float64(causes[n].Loads)/all
		c.X, c.Width, c.Share = percent(before*100), percent(part*100), units.Percent(part)
		before += part
	}
	return causes
}

// window says what time the figures of a cache's patterns cover.
func (p *page) window(cache string) string {
	span := p.caches.of(cache).window
	switch {
	case span <= 0:
		return ""
	case p.report.Rolling:
		return " in the last " + units.Seconds(span.Seconds())
	}
	return " over " + units.Seconds(span.Seconds())
}

// addBars gives each row of patterns a bar of its causes, and the list a legend.
func (p *page) addBars(l *list) {
	var all report.Causes
	for n, f := range l.Filters {
		causes := p.pattern(f).LoadsByCause
		l.Beside[n].Bar, all = causesOf(causes), all.Plus(causes)
	}
	l.Legend = causesOf(all)
}
