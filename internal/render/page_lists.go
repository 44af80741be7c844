package render

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxSources = 12

// tile counts the incidents of a kind.
type tile struct {
	Kind                    report.Kind
	Count, Note, Mood, Link string
	Chosen                  bool
}

// addTiles links each to its part of what query chooses, unless that is nil.
func (p *page) addTiles(totals []report.KindTotal, query url.Values) {
	level := standingByKind(p.report)
	for _, total := range totals {
		t := tile{Kind: total.Kind, Count: units.Number(total.Incidents), Chosen: query.Get("kind") == string(total.Kind)}
		switch {
		case total.Critical > 0 && total.Critical == total.Incidents:
			t.Mood, t.Note = string(report.Critical), "critical"
		case total.Critical > 0:
			t.Mood, t.Note = string(report.Critical), "with "+units.Number(total.Critical)+" critical"
		case total.Incidents > 0:
			t.Mood, t.Note = string(report.Warning), english.PluralWord(int(min(total.Incidents, 2)), "warning", "")
		case p.Search != nil:
		case slices.Contains(p.report.Unseen(), total.Kind):
			t.Note = "may go unseen"
		case level[total.Kind] > 0:
			t.Note = "and " + units.Number(level[total.Kind]) + " standing"
		}
		if query != nil {
			t.Link = p.Live.listLink(with(with(query, "kind", string(total.Kind)), "standing", "false"))
		}
		p.Tiles = append(p.Tiles, t)
	}
}

// list is a section as a page shows it.
type list struct {
	section
	// Name, if set, stands in the page's menu.
	ID, Name string
	// MoreLink leads to the patterns that the rows leave out.
	MoreLink string
	Plots    []plot
	Findings []findingRow
	// Beside has an entry for each row, if those are patterns. Counted is true if that counts their incidents.
	Beside  []besideRow
	Counted bool
	// Legend explains the bars of the rows, or Causes is the list's own bar.
	Legend, Causes []cause
}

type besideRow struct {
	Link      string
	Incidents incidentsLink
	Bar       []cause
}

type incidentsLink struct {
	Link  string
	Count uint64
	// Latest is nil if there is none.
	Latest *entry
}

type sources struct {
	Listed []report.Source
	More   string
}

func newList(s section) list {
	name, _, _ := strings.Cut(s.Title, ",")
	return list{section: s, Name: name, ID: strings.ReplaceAll(strings.ToLower(name), " ", "-")}
}

// addLists puts the findings at the top of a quiet day's page, and the costs above its old incidents.
func (p *page) addLists(quiet bool) {
	r, d := p.report, newDocument(p.report)
	d.pressing(r, p.caches)
	pressing := p.lists(d, r)
	d.costs(r, p.caches, false)
	d.uncachedQueries(r.Queries)
	d.bigKeys(r.BigKeys)
	costs := append(p.lists(d, r), p.memoryCurves(r)...)
	found := p.findings(r.Findings, func(f *report.Finding) (string, string) { return p.subjectOf(f, costs) })
	d.traffic(r, p.caches)
	if p.Lists = p.lists(d, r); quiet {
		p.Top, p.Early = found, slices.Concat(pressing, costs)
	} else {
		p.Lists = slices.Concat(pressing, found, costs, p.Lists)
	}
	all := firstThose(r.Sources, func(s report.Source) bool { return !s.Up })
	p.Sources = &sources{all[:min(len(all), maxSources)], p.pointer(andMore(len(all) - maxSources))}
}

// lists takes the sections out of d, which tells of r, and adds their charts and links.
func (p *page) lists(d *document, r *report.Report) (lists []list) {
	for _, s := range d.sections {
		l := newList(s)
		l.More = p.pointer(l.More)
		for _, f := range s.Filters {
			l.Beside, l.Counted = append(l.Beside, besideRow{Link: p.patternLink(f), Incidents: p.incidentsOf(f)}), p.Live != nil
		}
		if l.Counted {
			l.MoreLink = p.Live.Link(p.Live.PatternPath)
		}
		switch l.Name {
		case dueTitle:
			l.Plots = []plot{newDueChart(r.Forecasts, p.caches)}
		case costsTitle:
			p.addBars(&l)
		}
		lists = append(lists, l)
	}
	d.sections = nil
	return lists
}

// incidentsOf counts those of a pattern once for a page, as the history may be long.
func (p *page) incidentsOf(f report.Filter) incidentsLink {
	if _, known := p.incidents[f]; !known && p.Live != nil {
		chosen := report.Filter{Pattern: cmp.Or(f.Pattern, report.EmptyName), Cache: f.Cache, Limit: 1}
		found := p.Live.History.Incidents(chosen)
		link := incidentsLink{Link: p.Live.listLink(queryOf(chosen)), Count: uint64(found.Total)}
		for _, i := range found.Incidents {
			link.Latest = new(p.entry(cmp.Or(p.current[i.ID], &i)))
		}
		p.incidents[f] = link
	}
	return p.incidents[f]
}
