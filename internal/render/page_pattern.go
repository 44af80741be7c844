package render

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/report"
)

// maxIndex is the number of patterns that a page names.
const maxIndex = 1000

// index leads to the pages of patterns.
type index struct {
	Title, More string
	Entries     []indexEntry
}

type indexEntry struct{ Name, Link string }

// HasPattern reports whether Pattern would find one.
func (l *Live) HasPattern(cache, name string) bool {
	return name == "" || len(named(l.Report, cache, name)) > 0
}

// named returns the patterns of a name, in a cache. Either may be empty, and then lets all pass.
func named(r *report.Report, cache, name string) []*report.PatternStats {
	var found []*report.PatternStats
	for n := range r.Patterns {
		if s := &r.Patterns[n]; (name == "" || cmp.Or(s.Pattern, report.EmptyName) == name) && (cache == "" || s.Cache == cache) {
			found = append(found, s)
		}
	}
	return found
}

// Pattern writes the page of one pattern. If the name leads to none or to several, it lists those to choose from.
func (l *Live) Pattern(w io.Writer, cache, name string) error {
	p := newPage(l.Report, l)
	f, found := report.Filter{Pattern: name, Cache: cache}, named(l.Report, cache, name)
	pr := profile{Name: Cut(legible(name), maxQueryLength), Cache: cache}
	switch {
	case name == "" || len(found) > 1:
		p.Title = "Patterns"
		p.addIndex(p.Title, found)
		return p.write(w, "pattern")
	case len(found) == 0:
		// It may have been merged into a wider one, or split.
		word := name[:strings.IndexAny(name+":", ":/|,;=#{( *")]
		p.addIndex("Patterns like it", only(named(l.Report, "", ""), func(s *report.PatternStats) bool {
			return strings.HasPrefix(s.Pattern, word) || strings.HasPrefix(s.Pattern, "*")
		}))
	default:
		f, pr = filterOf(found[0]), p.profile(found[0])
	}
	pr.Incidents, pr.PublicLink = p.incidentsOf(f), cmp.Or(l.PublicRoot, l.Root)+l.patternPath(f)
	p.Title, p.Profiles, p.Lists = "Pattern "+shortened(name)+unmarked(inCache(f.Cache)), []profile{pr}, pr.Lists
	return p.write(w, "pattern")
}

// addIndex names the busiest patterns, in the order of the alphabet.
func (p *page) addIndex(title string, patterns []*report.PatternStats) {
	p.Index = &index{Title: title, More: p.pointer(andMore(len(patterns) - maxIndex))}
	names := lookalikesAmong(listedNames(p.report))
	for _, s := range patterns[:min(len(patterns), maxIndex)] {
		p.Index.Entries = append(p.Index.Entries, indexEntry{bare(names.shortened(s.Pattern)) + inCache(s.Cache), p.patternLink(filterOf(s))})
	}
	slices.SortFunc(p.Index.Entries, func(a, b indexEntry) int { return cmp.Compare(a.Name, b.Name) })
}

func (l *Live) patternPath(f report.Filter) string {
	query := with(url.Values{"cache": {f.Cache}}, "name", cmp.Or(f.Pattern, report.EmptyName))
	return l.PatternPath[1:] + "?" + query.Encode()
}

// patternLink is empty if this is a file, and has no section on the pattern.
func (p *page) patternLink(f report.Filter) string {
	if p.Live != nil {
		return p.Live.Root + p.Live.patternPath(f)
	}
	if n := slices.Index(p.profiled, f); n >= 0 {
		return fmt.Sprint("#pattern-", n+1)
	}
	return ""
}
