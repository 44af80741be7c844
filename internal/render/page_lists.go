package render

import (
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
		case slices.ContainsFunc(p.report.BlindSpots, func(b report.BlindSpot) bool { return b.Kind == total.Kind }):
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
	ID, Name string
	Due      *dueChart
	// Links, if set, lead to the incidents of each row.
	Links []rowLink
}

type rowLink struct{ Link, Count string }

type sources struct {
	Listed []report.Source
	More   string
}

func (p *page) addLists() {
	for _, s := range lists(p.report, p.caches) {
		name, _, _ := strings.Cut(s.Title, ",")
		l := list{section: s, Name: name, ID: strings.ReplaceAll(strings.ToLower(name), " ", "-")}
		l.More = p.pointer(l.More)
		if s.Title == dueTitle {
			l.Due = newDueChart(p.report.Forecasts, p.caches)
		}
		if p.Live != nil {
			l.Links = p.Live.rowLinks(s.Filters)
		}
		p.Lists = append(p.Lists, l)
	}
	all := firstThose(p.report.Sources, func(s report.Source) bool { return !s.Up })
	p.Sources = &sources{all[:min(len(all), maxSources)], p.pointer(andMore(len(all) - maxSources))}
}

func (l *Live) rowLinks(filters []report.Filter) []rowLink {
	links := make([]rowLink, len(filters))
	for n, f := range filters {
		if f.Limit = 1; f.Pattern != "" { // no filter chooses the empty pattern
			links[n] = rowLink{l.listLink(queryOf(f)), units.Number(uint64(l.History.Incidents(f).Total))}
		}
	}
	return links
}
