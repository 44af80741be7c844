package render

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// runbooks is where the alerts link to, up to the end of their common prefix.
const runbooks = "https://github.com/drover/drover/blob/main/docs/runbooks.md#drover"

// entry is an incident in a line or two.
type entry struct {
	*report.Incident
	// Grade is its severity, or says that it is standing.
	Grade string
	// Subject is its key, or what else it concerns. It is empty for the loss of a whole cache.
	Subject string
	// Age is empty in a file, which may be read at any time.
	Age, Link string
}

func (p *page) entry(i *report.Incident) entry {
	e := entry{Incident: i, Grade: string(i.Severity), Link: "#i-" + i.ID}
	if i.Standing {
		e.Grade = "standing"
	}
	if i.Kind != report.Avalanche || i.Surge() {
		e.Subject = p.shortened(subjectName(i))
	}
	if p.Live != nil {
		e.Age, e.Link = ago(p.Live.Now.Sub(i.Start)), p.Live.Root+incidentPath(i)
	}
	return e
}

func subjectName(i *report.Incident) string { return cmp.Or(i.Key, i.Pattern, i.Query) }

func incidentPath(i *report.Incident) string { return "incidents/" + url.PathEscape(i.ID) }

// Story tells it.
func (e entry) Story() string {
	return cacheLead(e.Cache) + events(e.Incident) + originSide(e.Incident) + " " + queryLine(e.Incident)
}

// Name says in plain text which one it is.
func (e entry) Name() string {
	name := sentenceStart(e.Grade) + " " + KindName(e.Kind)
	if e.Subject != "" {
		name += ": " + e.Subject
	}
	return name + unmarked(inCache(e.Cache))
}

// State gives the rate of one that lasts, so that the reader sees whether an action has helped, and the length of one that is over.
func (e entry) State() string {
	now, what := "now", " loads a second"
	if e.Age == "" {
		now = "at the end"
	}
	if e.Kind == report.HotKey {
		what = " commands a second"
	}
	switch {
	case !e.Open() && e.End.Equal(e.Start):
		return "Over"
	case !e.Open():
		return "Over after " + units.Seconds(e.End.Sub(e.Start).Seconds())
	case e.Standing:
		return "Part of the ordinary day"
	case e.CurrentRate == 0:
		return "Stopped: 0" + what + " " + now
	}
	return "Still going: " + units.Rounded(e.CurrentRate) + what + " " + now
}

type card struct {
	entry
	Lines        []line
	Chart        *chart
	Fixes, Other []report.Advice
	// Repeats are listed in a file, and RepeatsLink leads to them on a live page.
	Repeats                          []entry
	RepeatsLink, PublicLink, Runbook string
	PatternLink                      string
}

func (p *page) card(i *report.Incident) card {
	if p.Live != nil && i.Timeline == nil {
		i = cmp.Or(p.find(i.ID), i)
	}
	own := p.caches.of(i.Cache)
	c := card{entry: p.entry(i), Lines: account(p.repeatsOf(i), i, own.nameNodes), Chart: newChart(i, own.blind)}
	if c.Fixes, c.Other = splitAdvice(i.Advice); p.Search != nil && len(i.Advice) > 0 {
		c.Fixes, c.Other = i.Advice[:1], i.Advice[1:] // a list is for skimming
	}
	if c.Runbook = runbooks + strings.ReplaceAll(string(i.Kind), "_", ""); i.Standing {
		c.Runbook = runbooks + "standing"
	}
	if !i.LogOnly() && i.Kind != report.Avalanche {
		c.PatternLink = p.patternLink(report.Filter{Pattern: i.Pattern, Cache: i.Cache})
	}
	if p.Live != nil {
		c.PublicLink, c.RepeatsLink = cmp.Or(p.Live.PublicRoot, p.Live.Root)+incidentPath(i), p.Live.listLink(queryOf(alike(i)))
	}
	return c
}

// alike chooses an incident's repeats, and maybe some others.
func alike(i *report.Incident) report.Filter {
	f := report.Filter{Kind: i.Kind, Cache: i.Cache}
	switch {
	case i.Kind == report.Avalanche && !i.Surge():
	case i.Key != "" && i.Cause != report.CauseSlotRollover, i.LogOnly():
		f.Search = subjectName(i)
	default:
		f.Pattern = i.Pattern
	}
	return f
}

// fold groups incidents, which come oldest first, and remembers the groups for the cards.
func (p *page) fold(incidents []report.Incident) []repeats {
	groups := foldRepeats(incidents)
	names := make([]string, len(groups))
	for n, g := range groups {
		names[n] = subjectName(g.latest)
		for _, i := range g.all {
			p.groups[i.ID] = g
		}
	}
	p.lookalikes = lookalikesAmong(names)
	return groups
}

func (p *page) repeatsOf(i *report.Incident) repeats {
	if g, ok := p.groups[i.ID]; ok {
		return g
	}
	return repeats{first: i, worst: i, latest: i, all: []*report.Incident{i}}
}

// otherTimes lists the repeats of i, newest first.
func (p *page) otherTimes(i *report.Incident) (entries []entry) {
	for _, other := range slices.Backward(p.repeatsOf(i).all) {
		if other.ID != i.ID {
			entries = append(entries, p.entry(other))
		}
	}
	return entries
}

// find returns an incident with its timeline, or nil. The report is the fresher, but the history keeps more.
func (p *page) find(id string) *report.Incident {
	current := p.current[id]
	if current != nil && current.Timeline != nil {
		return current
	}
	stored, ok := p.Live.History.Incident(id)
	switch {
	case !ok:
		return current
	case current == nil:
		return &stored
	}
	both := *current
	both.Timeline = stored.Timeline
	return &both
}

func (p *page) keepShown() {
	for _, id := range p.Live.Shown {
		if slices.ContainsFunc(p.Cards, func(c card) bool { return c.ID == id }) {
			continue
		}
		if i := p.find(id); i != nil {
			p.Kept = append(p.Kept, p.card(i))
		}
	}
}

func fixTitle(a report.Advice) string {
	if a.Now {
		return "Now"
	}
	return sentenceStart(strings.ReplaceAll(fixName(a), "ttl", "TTL"))
}
