package render

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const (
	// The page has a card for this many incidents that last, of the worst that ended, and of the latest.
	maxCards   = 10
	maxRepeats = 20
	maxSources = 12
	// staleAfter is the age at which the live page warns that its report is old.
	staleAfter = 10 * time.Second
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"spans": spans, "kind": KindName, "fixTitle": fixTitle, "fixReason": fixReason,
		"inCache": inCache, "counted": units.Counted, "title": sentenceStart, "tail": func(cells []string) int { return len(cells) - 1 },
		"style":  func() template.CSS { return template.CSS(pageStyle) }, //nolint:gosec // embedded
		"script": func() template.JS { return template.JS(pageScript) },  //nolint:gosec // embedded
	}).Parse(pageSource))
)

// Live is what the page of a running drover needs beside the report.
type Live struct {
	// MetricsPath and ReportPath begin with a slash. The page links to them relatively.
	MetricsPath, ReportPath string
	// Incident is the ID of an incident to show first, if any.
	Incident string
	// Age is how long ago the report was taken.
	Age time.Duration
}

// HTML writes a masked report as one self-contained file, with no script.
func HTML(w io.Writer, r *report.Report) error { return pageTemplate.Execute(w, newPage(r, nil)) }

// Page writes a masked report as a page that updates itself. Serve it with LivePolicy.
func Page(w io.Writer, r *report.Report, live Live) error {
	return pageTemplate.Execute(w, newPage(r, &live))
}

// LivePolicy is the Content-Security-Policy of Page.
func LivePolicy() string {
	return filePolicy() + "; script-src " + hashSource(pageScript) + "; connect-src 'self'; frame-ancestors 'self'"
}

func filePolicy() string {
	return "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src " + hashSource(pageStyle)
}

// hashSource hashes as a browser does, which reads CRLF as LF.
func hashSource(inline string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(inline, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

type page struct {
	Live                  *Live
	Policy                string
	Mood, Headline, Stale string
	Verdict, AsOf         string
	Summary, MonitorOff   []line
	Totals                []tile
	Sources               []report.Source
	MoreSources           string
	Linked                *card
	Now, Ended            []card
	// Quiet is true if there is neither a card nor anything standing.
	Quiet         bool
	MoreIncidents string
	Lists         []list
	report        *report.Report
	caches        caches
}

type tile struct {
	Kind        report.Kind
	Count, Note string
	Mood        string
}

type list struct {
	section
	ID, Name string
	Due      *dueChart
}

// entry is an incident with its link. Anchor is empty where the incident stands higher up as well.
type entry struct {
	*report.Incident
	Anchor, Link, Story, Date string
	// Grade is its severity, or says that it is standing.
	Grade string
}

type card struct {
	entry
	// Group names the card from one update to the next.
	Group        string
	Lines        []line
	Chart        *chart
	Fixes, Other []report.Advice
	Repeats      []entry
	RepeatCount  string
	MoreRepeats  string
}

func newPage(r *report.Report, live *Live) *page {
	p := &page{Live: live, Policy: filePolicy(), Verdict: Verdict(r), Summary: summary(r), report: r, caches: cachesOf(r)}
	p.MonitorOff = monitorNotice(r.Sources)
	if !r.End.IsZero() {
		p.AsOf = r.End.UTC().Format(time.DateTime) + " UTC"
	}
	if live != nil && live.Age > staleAfter {
		p.Stale = units.Seconds(live.Age.Seconds())
	}
	down := func(s report.Source) bool { return !s.Up }
	sources := firstThose(r.Sources, down)
	p.Sources, p.MoreSources = sources[:min(len(sources), maxSources)], p.pointer(andMore(len(sources)-maxSources))
	p.totals()
	p.incidents()
	p.headline(live != nil && slices.ContainsFunc(sources, down))
	for _, s := range lists(r, p.caches) {
		name, _, _ := strings.Cut(s.Title, ",")
		l := list{section: s, Name: name, ID: strings.ReplaceAll(strings.ToLower(name), " ", "-")}
		l.More = p.pointer(l.More)
		if s.Title == dueTitle {
			l.Due = newDueChart(r.Forecasts, p.caches)
		}
		p.Lists = append(p.Lists, l)
	}
	return p
}

// pointer sends the reader of a live page to the API for the rest of a list.
func (p *page) pointer(more string) string {
	if p.Live == nil {
		return more
	}
	return strings.Replace(more, jsonFlag, p.Live.ReportPath, 1)
}

func fixTitle(a report.Advice) string {
	if a.Now {
		return "Now"
	}
	return sentenceStart(strings.ReplaceAll(fixName(a), "ttl", "TTL"))
}

func only[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !keep(v) })
}

func (p *page) totals() {
	level := standingByKind(p.report)
	for _, total := range p.report.Totals {
		t := tile{Kind: total.Kind, Count: units.Number(total.Incidents)}
		switch {
		case total.Critical > 0 && total.Critical == total.Incidents:
			t.Mood, t.Note = string(report.Critical), "critical"
		case total.Critical > 0:
			t.Mood, t.Note = string(report.Critical), "with "+units.Number(total.Critical)+" critical"
		case total.Incidents > 0:
			t.Mood, t.Note = string(report.Warning), english.PluralWord(int(min(total.Incidents, 2)), "warning", "")
		case slices.ContainsFunc(p.report.BlindSpots, func(b report.BlindSpot) bool { return b.Kind == total.Kind }):
			t.Note = "may go unseen"
		case level[total.Kind] > 0:
			t.Note = "and " + units.Number(level[total.Kind]) + " standing"
		}
		p.Totals = append(p.Totals, t)
	}
}

// headline says how things stand: now for the live page, and at their worst for a file.
func (p *page) headline(sourceDown bool) {
	cards := p.Now
	if p.Live == nil {
		cards = slices.Concat(p.Now, p.Ended)
	}
	switch {
	case len(cards) > 0:
		worst := slices.MinFunc(cards, func(a, b card) int {
			return worseFirst(a.Incident, b.Incident, originTime(a.Incident), originTime(b.Incident))
		})
		p.Mood, p.Headline = string(worst.Severity), sentenceStart(KindName(worst.Kind))
		if p.Live != nil {
			p.Headline += " in progress"
		} else {
			p.Headline += " at " + clock(worst.Start)
		}
		p.Headline += plain(inCache(worst.Cache))
	case slices.ContainsFunc(p.report.Kafka.Topics, func(t report.Topic) bool { return !t.Up }):
		p.Mood, p.Headline = string(report.Warning), "A Kafka topic cannot be reached"
	case sourceDown:
		p.Mood, p.Headline = string(report.Warning), "A source cannot be watched"
	case slices.ContainsFunc(p.report.Kafka.Forwarders, func(f report.Forwarder) bool { return !f.Up }):
		p.Mood, p.Headline = string(report.Warning), "A forwarder is silent"
	case len(p.Ended) > 0:
		ended := only(p.report.Incidents, func(i report.Incident) bool { return !i.Standing })
		latest := slices.MinFunc(ended, func(a, b report.Incident) int { return p.caches.latestFirst(a.Cache, a.End, b.Cache, b.End) })
		p.Headline = "The last incident ended at " + clock(latest.End) + plain(inCache(latest.Cache))
	case p.Live == nil && !p.Quiet:
		p.Headline = standingCount(p.report)
	default:
		p.Headline = "No incidents seen"
	}
}

func (p *page) incidents() {
	if p.Live != nil && p.Live.Incident != "" {
		if n := slices.IndexFunc(p.report.Incidents, func(i report.Incident) bool { return i.ID == p.Live.Incident }); n >= 0 {
			i := &p.report.Incidents[n]
			linked := p.card(repeats{first: i, worst: i, latest: i, all: []*report.Incident{i}})
			linked.Group = "linked"
			p.Linked = &linked
		}
	}
	groups := foldRepeats(p.report.Incidents)
	ended := slices.DeleteFunc(slices.Clone(groups), repeats.lasts)
	// What has just happened must show, however much worse the past was.
	latest := slices.SortedStableFunc(slices.Values(ended), func(a, b repeats) int {
		return p.caches.latestFirst(a.latest.Cache, a.latest.Start, b.latest.Cache, b.latest.Start)
	})
	latest = latest[:min(len(latest), maxCards)]
	for n, g := range ended {
		if n < maxCards || slices.ContainsFunc(latest, func(l repeats) bool { return l.first == g.first }) {
			p.Ended = append(p.Ended, p.card(g))
		}
	}
	open := only(groups, repeats.lasts)
	for _, g := range open[:min(len(open), maxCards)] {
		p.Now = append(p.Now, p.card(g))
	}
	p.MoreIncidents = p.pointer(andMore(len(groups) - len(p.Now) - len(p.Ended)))
	p.Quiet = len(groups)+len(standing(p.report)) == 0
}

func (g repeats) lasts() bool { return slices.ContainsFunc(g.all, (*report.Incident).Open) }

func (p *page) card(g repeats) card {
	i := g.worst
	if open := only(g.all, (*report.Incident).Open); len(open) > 0 {
		i = open[len(open)-1]
	} else if i.Timeline == nil && g.latest.Timeline != nil && g.latest.Severity == i.Severity {
		i = g.latest // the worst is too old to have a chart
	}
	own := p.caches.of(i.Cache)
	c := card{
		entry: p.entry(i), Group: g.first.ID, Lines: account(g, i, own.nameNodes), Chart: newChart(i, own.blind),
	}
	c.Fixes, c.Other = splitAdvice(i.Advice)
	others := only(g.all, func(other *report.Incident) bool { return other != i })
	slices.Reverse(others)
	for _, other := range others[:min(len(others), maxRepeats)] {
		c.Repeats = append(c.Repeats, p.entry(other))
	}
	c.RepeatCount, c.MoreRepeats = units.Counted(uint64(len(others)), "other time"), p.pointer(andMore(len(others)-maxRepeats))
	return c
}

// entry gives a live link a query, so that it also finds an incident that the page has no room for.
func (p *page) entry(i *report.Incident) entry {
	e := entry{Incident: i, Anchor: "i-" + i.ID, Link: "#i-" + i.ID, Story: events(i), Date: i.Start.UTC().Format(time.DateTime)}
	if e.Grade = string(i.Severity); i.Standing {
		e.Grade = "standing"
	}
	if p.Live != nil {
		e.Link = "?incident=" + i.ID + e.Link
	}
	if p.Linked != nil && p.Linked.ID == i.ID {
		e.Anchor = ""
	}
	return e
}
