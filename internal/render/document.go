package render

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// Keys may hold backticks, so prose sets them off with control characters, which masking has escaped
// wherever else they stood. Each format turns the marks into its own way to show code.
const (
	quotedMark = "\x01"
	bareMark   = "\x02"
)

// quoted marks code that a terminal shows between backticks.
func quoted(s string) string { return quotedMark + legible(s) + quotedMark }

// bare marks code that a terminal shows as it is.
func bare(s string) string { return bareMark + legible(s) + bareMark }

var ownCode = regexp.MustCompile("`[^`]+`|--[a-z][\\w.=-]*\\w")

// ownQuotes marks the flags in drover's own words, and what stands between backticks.
func ownQuotes(s string) string {
	return ownCode.ReplaceAllStringFunc(s, func(code string) string {
		if code[0] == '`' {
			return quoted(strings.Trim(code, "`"))
		}
		return bare(code)
	})
}

// plain is prose as a terminal shows it.
func plain(prose string) string {
	return strings.ReplaceAll(strings.ReplaceAll(prose, bareMark, ""), quotedMark, "`")
}

// spans yields the parts of prose, and whether each is code.
func spans(prose string) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for n, part := range strings.Split(strings.ReplaceAll(prose, bareMark, quotedMark), quotedMark) {
			if part != "" && !yield(part, n%2 == 1) {
				return
			}
		}
	}
}

type style string

const (
	paragraph style = "paragraph"
	hanging   style = "hanging"
	statement style = "statement"
	remedy    style = "remedy"
	aside     style = "aside" // belongs to the paragraph before
)

type line struct {
	Style style
	Text  string
}

// section is a part of a report, worded once for all formats. The last column of its table says what
// a row is about, and the others hold figures.
type section struct {
	Title  string
	Lines  []line
	Header []string
	Rows   [][]string
	More   string
	// Filters, if set, name the pattern of each row, and so choose its incidents.
	Filters []report.Filter
}

// document collects sections. What is said goes to the last one.
type document struct {
	sections    []section
	severalDays bool
	lookalikes
}

func (d *document) heading(title string) { d.sections = append(d.sections, section{Title: title}) }

func (d *document) last() *section { return &d.sections[len(d.sections)-1] }

func (d *document) add(s style, prose string) {
	d.last().Lines = append(d.last().Lines, line{s, prose})
}

func (d *document) say(prose string) { d.add(paragraph, prose) }

func (d *document) more(n int) {
	if n > 0 {
		d.last().More = andMore(n)
	}
}

func andMore(n int) string {
	if n <= 0 {
		return ""
	}
	return "… and " + units.Number(uint64(n)) + " more; " + jsonFlag + " lists them all."
}

// table adds a section, unless it would be empty. Tabs separate the cells of the header and of a row.
func table[T any](d *document, title, header string, rows []T, limit int, row func(T) string) {
	if len(rows) == 0 {
		return
	}
	d.heading(title)
	s := d.last()
	s.Header = strings.Split(header, "\t")
	for _, r := range rows[:min(len(rows), limit)] {
		s.Rows = append(s.Rows, strings.SplitN(row(r), "\t", len(s.Header)))
	}
	d.more(len(rows) - limit)
}

// summary says what was read, and how far it can be trusted.
func summary(r *report.Report) []line {
	var d document
	d.heading("")
	d.summary(r)
	return d.last().Lines
}

const (
	dueTitle = "Due"
	jsonFlag = "--format json"
)

// lists returns all that follows the incidents.
func lists(r *report.Report, c caches) []section {
	d := newDocument(r)
	if r.Comparison == nil && !slices.ContainsFunc(r.Incidents, func(i report.Incident) bool { return !i.Standing }) {
		d.findings(r.Findings)
		d.pressing(r, c)
	} else {
		d.pressing(r, c)
		d.findings(r.Findings)
	}
	d.costs(r, c, true)
	d.uncachedQueries(r.Queries)
	d.bigKeys(r.BigKeys)
	d.traffic(r, c)
	return d.sections
}

func newDocument(r *report.Report) *document {
	return &document{severalDays: severalDays(r), lookalikes: lookalikesAmong(listedNames(r))}
}

// pressing adds what goes before any saving.
func (d *document) pressing(r *report.Report, c caches) {
	d.comparison(r.Comparison)
	d.standing(r, c)
	d.due(r.Forecasts, c)
	d.mitigation(&r.Mitigation)
	d.blindSpots(withoutRepeats(r.BlindSpots, r.Sources))
}

func (d *document) traffic(r *report.Report, c caches) {
	d.caches(r)
	d.shards(r.Shards)
	d.topKeys(r)
	d.bandwidth(r.TopBandwidth)
	d.patterns(r.Patterns, c, r.Estimated)
	d.replies(r.Patterns)
	d.queries(r.Queries, r.Log)
	d.notes(r.Notes)
	d.kafka(&r.Kafka)
}

// stories tells the worst incidents, each once however often it came.
func stories(r *report.Report, c caches) []section {
	var d document
	groups := foldRepeats(r.Incidents)
	for _, g := range groups[:min(len(groups), maxStories)] {
		i := g.worst
		title := strings.ToUpper(string(i.Severity)) + "  " + KindName(i.Kind) + inCache(i.Cache)
		if severalDays(r) {
			title += ", on " + i.Start.UTC().Format(time.DateOnly)
		}
		if i.Open() {
			title += ", still going"
		}
		d.heading(title)
		d.last().Lines = account(g, i, c.of(i.Cache).nameNodes)
		d.fixes(paragraph, i.Advice)
	}
	if len(groups) > maxStories {
		d.heading("")
		d.more(len(groups) - maxStories)
	}
	return d.sections
}

// account tells i, which is one of g.
func account(g repeats, i *report.Incident, nameNodes bool) []line {
	var d document
	d.heading("")
	d.say(events(i) + place(i, nameNodes) + originSide(i))
	if i.Query != "" {
		d.add(statement, queryLine(i))
	}
	if len(g.all) > 1 {
		which := "one"
		switch i.ID {
		case g.worst.ID:
			which = "the worst"
		case g.latest.ID:
			which = "the latest"
		}
		atLeast := ""
		if g.partial {
			atLeast = "at least "
		}
		again := fmt.Sprintf("That is %s of %s%s between %s", which, atLeast, units.Counted(uint64(len(g.all)), "time"), between(g.first.Start, "and", g.latest.Start))
		if g.loads > 0 {
			again += ", with " + cmp.Or(atLeast, about(i.Estimated)) + units.Counted(g.loads, "origin load") + " in all"
		}
		d.say(again + ".")
	}
	if s := rhythm(g.latest, i.Start); s != "" {
		d.say(s)
	}
	var clients []string
	var theirs uint64
	for _, c := range i.Clients[:min(len(i.Clients), maxClients)] {
		clients = append(clients, c.Host+" ("+units.Number(c.Loads)+")")
		theirs += c.Loads
	}
	if len(clients) == 1 && i.Hosts == 1 {
		d.say("All came from " + i.Clients[0].Host + ".")
	} else if len(clients) > 0 && (2*theirs > i.OriginLoads || len(clients) == i.Hosts) {
		d.say("Most came from " + strings.Join(clients, ", ") + ".")
	} else if len(clients) > 0 && i.Clients[0].Loads > 1 {
		d.say("The busiest were " + strings.Join(clients, ", ") + ".")
	}
	return d.last().Lines
}

// fixes says what to do now, explains the best lasting fixes, and names the rest.
func (d *document) fixes(s style, advice []report.Advice) {
	told, rest := splitAdvice(advice)
	for _, a := range told {
		if a.Now {
			d.add(s, "Now: "+fixReason(a))
		} else {
			d.add(s, "Fix: "+fixName(a)+". "+fixReason(a))
		}
	}
	var others []string
	for _, a := range rest {
		others = append(others, fixName(a))
	}
	if len(others) > 0 {
		d.add(s, "Also: "+strings.Join(others, ", ")+"; "+jsonFlag+" says why.")
	}
}

func splitAdvice(advice []report.Advice) (told, rest []report.Advice) {
	n := maxFixes
	if len(advice) > 0 && advice[0].Now {
		n++
	}
	n = min(n, len(advice))
	return advice[:n], advice[n:]
}

func fixName(a report.Advice) string { return strings.ReplaceAll(a.Fix, "_", " ") }

func fixReason(a report.Advice) string { return ownQuotes(sentence(a.Why)) }
