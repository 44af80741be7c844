package render

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"html/template"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

var (
	//go:embed web/*.html
	templateFiles embed.FS
	//go:embed web/page.css
	pageStyle string
	//go:embed web/page.js
	pageScript string

	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"spans": spans, "kind": KindName, "kinds": report.Kinds, "fixTitle": fixTitle, "fixReason": fixReason, "dated": dated,
		"inCache": inCache, "number": units.Number, "counted": units.Counted, "title": sentenceStart, "tail": func(cells []string) int { return len(cells) - 1 },
		"style":  func() template.CSS { return template.CSS(pageStyle) }, //nolint:gosec // embedded
		"script": func() template.JS { return template.JS(pageScript) },  //nolint:gosec // embedded
	}).ParseFS(templateFiles, "web/*.html"))
)

// Live writes the pages of a running drover, which update themselves. Serve them with LivePolicy.
type Live struct {
	// Report and History are masked.
	Report  *report.Report
	History report.History
	// Now is the time by the clock, and Age how long ago the report was taken.
	Now time.Time
	Age time.Duration
	// Root is the link to the overview, and ends in a slash. PublicRoot, if set, takes its place in the links that people copy.
	Root, PublicRoot string
	// The paths begin with a slash.
	MetricsPath, ReportPath, ListPath, PatternPath string
	// Shown are the ids of the cards that the reader already has. They are kept up to date even if the page has no place for them.
	Shown []string
}

// Link returns the link to one of drover's paths.
func (l *Live) Link(path string) string { return l.Root + path[1:] }

func (l *Live) listLink(query url.Values) string {
	return strings.TrimSuffix(l.Link(l.ListPath)+"?"+query.Encode(), "?")
}

// LivePolicy is the Content-Security-Policy of the live pages.
func LivePolicy() string {
	return policy("'self'") + "; script-src " + hashSource(pageScript) + "; connect-src 'self'; frame-ancestors 'self'"
}

func policy(formAction string) string {
	return "default-src 'none'; base-uri 'none'; form-action " + formAction + "; img-src data:; style-src " + hashSource(pageStyle)
}

// hashSource hashes as a browser does, which reads CRLF as LF.
func hashSource(inline string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(inline, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// page is any page, or the file. It leaves empty what it has no use for.
type page struct {
	// Live is nil in the file.
	Live                *Live
	Title, Policy, AsOf string
	Notices             []notice
	Headline            *headline
	Summary             []line
	Tiles               []tile
	Timelines           []timeline
	Search              *search
	// Cards have a place on the page, and Kept are the others of Live.Shown.
	Cards, Kept []card
	// Rest are the incidents that a file tells nowhere else.
	Rest []entry
	// Top stands above the timelines, and Early above the cards.
	Top, Early, Lists []list
	// Profiles are the patterns that a file tells of, or the one of a pattern's page.
	Profiles []profile
	Index    *index
	Sources  *sources
	// Missing is the id of an incident that was asked for and not found.
	Missing string

	report *report.Report
	caches caches
	// current holds the report's incidents by id, and groups the repeats of each incident that are at hand.
	current map[string]*report.Incident
	groups  map[string]repeats
	// A pattern is known by the filter of its incidents. profiled are those that have a place in a file.
	incidents map[report.Filter]incidentsLink
	profiled  []report.Filter
	lookalikes
}

func newPage(r *report.Report, live *Live) *page {
	p := &page{Live: live, report: r, caches: cachesOf(r), current: map[string]*report.Incident{}, groups: map[string]repeats{}, incidents: map[report.Filter]incidentsLink{}}
	for n := range r.Incidents {
		p.current[r.Incidents[n].ID] = &r.Incidents[n]
	}
	if live != nil {
		p.AsOf = dated(live.Now)
	} else if p.Policy = policy("'none'"); !r.End.IsZero() {
		p.AsOf = dated(r.End)
	}
	p.addNotices()
	return p
}

func (p *page) write(w io.Writer, name string) error {
	if p.Live != nil {
		p.keepShown()
	}
	return templates.ExecuteTemplate(w, name+".html", p)
}

// blockID is the same for a subject from one update to the next, whatever bytes that holds.
func blockID(prefix, subject string) string {
	return fmt.Sprintf("%s-%x", prefix, crc32.ChecksumIEEE([]byte(subject)))
}

// unmarked is prose for a title or an attribute, which cannot set code apart.
func unmarked(prose string) string { return plain(strings.ReplaceAll(prose, quotedMark, "")) }

// pointer sends the reader of a live page to the API for the rest of a list.
func (p *page) pointer(more string) string {
	if p.Live == nil {
		return more
	}
	return strings.Replace(more, jsonFlag, p.Live.ReportPath, 1)
}

// Menu returns the lists of the overview in their order.
func (p *page) Menu() []list { return slices.Concat(p.Top, p.Early, p.Lists) }
