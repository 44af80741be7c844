package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/detector/units"
)

// The text report shows this much of each list. JSON has it all.
const (
	maxStories   = 10
	maxTopKeys   = 20
	maxPatterns  = 15
	maxNotes     = 10
	maxClients   = 3
	maxFixes     = 2
	maxForecasts = 10

	lineWidth = 100
	maxCell   = 120
)

// Text writes a masked report for a terminal, worst thing first.
func Text(w io.Writer, r *detector.Report) error {
	var t text
	groups := foldRepeats(r.Incidents)
	t.summary(r)
	t.incidents(groups, severalServers(r))
	t.due(r.Forecasts, r.End, severalServers(r))
	t.mitigation(&r.Mitigation)
	t.blindSpots(r.BlindSpots)
	t.shards(r.Shards)
	t.topKeys(r.TopKeys, r.Estimated)
	t.patterns(r.Patterns, r.Nodes(), r.Estimated)
	t.queries(r.Queries, r.Log)
	t.notes(r.Notes)
	_, err := io.WriteString(w, t.String())
	return err
}

// Verdict sums up a report in one line.
func Verdict(r *detector.Report) string {
	var all detector.KindTotal
	var kinds []string
	for _, total := range r.Totals {
		all.Incidents += total.Incidents
		all.Critical += total.Critical
		all.OriginLoads += total.OriginLoads
		if total.Incidents > 0 {
			kinds = append(kinds, units.Number(total.Incidents)+" "+KindName(total.Kind))
		}
	}
	switch {
	case all.Incidents == 0 && r.Commands == 0 && r.Events == 0 && r.Statements == 0:
		return "No traffic was seen, so there is nothing to judge."
	case all.Incidents == 0 && len(r.BlindSpots) > 0:
		return "No incidents found, but some could have gone unseen: see the blind spots."
	case all.Incidents == 0 && len(r.Forecasts) > 0:
		return "No incidents found, but " + units.Number(uint64(len(r.Forecasts))) + " due within the hour."
	case all.Incidents == 0:
		return "No incidents found."
	}
	verdict := units.Counted(all.Incidents, "incident")
	if all.Critical > 0 {
		verdict += ", " + units.Number(all.Critical) + " critical"
	}
	if all.OriginLoads > 0 {
		estimated := slices.ContainsFunc(r.Incidents, func(i detector.Incident) bool { return i.Estimated && i.OriginLoads > 0 })
		verdict += ", " + about(estimated) + units.Counted(all.OriginLoads, "origin load")
	}
	return verdict + " (" + strings.Join(kinds, ", ") + ")."
}

type text struct{ strings.Builder }

func (t *text) summary(r *detector.Report) {
	t.WriteString(Verdict(r) + "\n")
	read := "Read " + about(r.Estimated) + units.Counted(r.Commands, "command")
	if r.Commands == 0 && r.Events > 0 {
		read = "Read " + units.Counted(r.Events, "notification")
	}
	if statements := units.Counted(r.Statements, "statement"); r.Log.Read && len(r.Nodes()) == 0 {
		read = "Read " + statements
	} else if r.Log.Read {
		read += " and " + statements
	}
	if !r.Start.IsZero() {
		read += fmt.Sprintf(" over %s, from %s UTC", units.Seconds(r.End.Sub(r.Start).Seconds()), r.Start.UTC().Format(time.DateTime))
	}
	read += "."
	if r.Unparsed > 0 {
		read += " " + units.Counted(r.Unparsed, "line") + " could not be read."
	}
	if r.Dropped.Events > 0 {
		read += " drover fell behind and dropped " + units.Counted(r.Dropped.Events, "event") + ", so counts are too low."
	}
	if r.Dropped.Incidents > 0 {
		read += " The history no longer holds " + units.Counted(r.Dropped.Incidents, "incident") + "."
	}
	t.paragraph("", read+logCaveats(r.Log))
	t.sampling(r)
}

func (t *text) incidents(groups []repeats, nameNodes bool) {
	for _, g := range groups[:min(len(groups), maxStories)] {
		i := g.worst
		title := strings.ToUpper(string(i.Severity)) + "  " + KindName(i.Kind)
		if i.Open() {
			title += ", still going"
		}
		t.heading(title)
		t.paragraph("  ", events(i)+place(i, nameNodes)+databaseSide(i))
		if i.Query != "" {
			t.WriteString("  " + queryLine(i) + "\n") // whole on one line, to be copied
		}
		if g.times > 1 {
			again := fmt.Sprintf("That is the worst of %d times between %s and %s", g.times, clock(g.first.Start), clock(g.latest.Start))
			if g.loads > 0 {
				again += ", with " + about(i.Estimated) + units.Counted(g.loads, "origin load") + " in all"
			}
			t.paragraph("  ", again+".")
		}
		if s := rhythm(g.latest); s != "" {
			t.paragraph("  ", s)
		}
		var clients []string
		for _, c := range i.Clients[:min(len(i.Clients), maxClients)] {
			clients = append(clients, c.Host+" ("+units.Number(c.Loads)+")")
		}
		if len(clients) == 1 && i.Hosts == 1 {
			t.paragraph("  ", "All came from "+i.Clients[0].Host+".")
		} else if len(clients) > 0 {
			t.paragraph("  ", "Most came from "+strings.Join(clients, ", ")+".")
		}
		t.fixes(i.Advice)
	}
	if len(groups) > maxStories {
		t.WriteString("\n")
		t.more(len(groups) - maxStories)
	}
}

// fixes explains the best fixes, and names the rest.
func (t *text) fixes(advice []detector.Advice) {
	var others []string
	for n, a := range advice {
		if name := strings.ReplaceAll(a.Fix, "_", " "); n < maxFixes {
			t.paragraph("  ", "Fix: "+name+". "+sentence(a.Why))
		} else {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		t.paragraph("  ", "Also: "+strings.Join(others, ", ")+"; --format json says why.")
	}
}

func (t *text) due(forecasts []detector.Forecast, now time.Time, nameNodes bool) {
	table(t, "Due", "at\tin\texpected loads\t  what", forecasts, maxForecasts, func(f detector.Forecast) string {
		what := "`" + shortened(f.Key) + "`"
		switch {
		case f.DistinctKeys > 1:
			what = units.Counted(f.DistinctKeys, "key") + " of `" + shortened(f.Pattern) + "`"
		case f.Key == "":
			what = "a key of `" + shortened(f.Pattern) + "`"
		}
		what = KindName(f.Kind) + ": " + what + database(f.DB)
		if nameNodes {
			what += on(f.Node)
		}
		if f.Cause == detector.CauseSlotRollover {
			what += ", when the slot turns"
		}
		if f.LoadAssumed {
			what += " (assumes a load takes " + units.Seconds(f.LoadSeconds) + ")"
		}
		return fmt.Sprintf("%s\t%s\t%s\t  %s", clock(f.DueAt), units.Seconds(max(f.DueAt.Sub(now), 0).Seconds()), units.Number(f.ExpectedLoads), what)
	})
}

// blindSpots tells a reason once, however many kinds it hides.
func (t *text) blindSpots(spots []detector.BlindSpot) {
	if len(spots) > 0 {
		t.heading("Blind spots")
	}
	for n, spot := range spots {
		same := func(b detector.BlindSpot) bool { return b.Reason == spot.Reason && b.Remedy == spot.Remedy }
		if slices.IndexFunc(spots, same) < n {
			continue
		}
		var kinds []string
		for _, b := range spots {
			if same(b) {
				kinds = append(kinds, KindName(b.Kind))
			}
		}
		t.paragraph("  ", sentence(strings.Join(kinds, ", ")+": "+spot.Reason))
		// A remedy may hold a command to copy, so it stays on one line.
		t.WriteString("    Remedy: " + spot.Remedy + "\n")
	}
}

func (t *text) topKeys(keys []detector.TopKey, estimated bool) {
	table(t, "Top keys"+fromSamples(estimated), "commands\taverage a second\t  key", keys, maxTopKeys, func(k detector.TopKey) string {
		return fmt.Sprintf("%s\t%s\t  %s%s", units.Number(k.Count), units.Rounded(k.Rate), shortened(k.Key), database(k.DB)+on(k.Keyspace))
	})
}

func (t *text) patterns(patterns []detector.PatternStats, sources []detector.Source, estimated bool) {
	// Where misses are not reported, a zero would pass for a perfect hit ratio.
	blind := slices.ContainsFunc(sources, func(s detector.Source) bool { return !s.SeesMisses })
	table(t, "Patterns"+fromSamples(estimated), "reads\tmisses\twrites\torigin loads\tkeys\tTTL\t  pattern", patterns, maxPatterns, func(p detector.PatternStats) string {
		misses := units.Number(p.Misses)
		if blind && p.Misses == 0 && p.Reads > 0 {
			misses = "?"
		}
		ttl := "-"
		if p.TTL.Max > 0 {
			ttl = units.Seconds(p.TTL.Max)
			if least := units.Seconds(p.TTL.Min); least != ttl {
				ttl = least + " to " + ttl
			}
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t  %s", units.Number(p.Reads), misses, units.Number(p.Writes),
			units.Number(p.OriginLoads), units.Number(p.DistinctKeys), ttl, shortened(p.Pattern))
	})
}

func (t *text) notes(notes []detector.Note) {
	if len(notes) > 0 {
		t.heading("Notes")
	}
	for _, n := range notes[:min(len(notes), maxNotes)] {
		note := sentence(n.Text)
		if subject := cmp.Or(n.Key, n.Pattern); subject != "" {
			note = "`" + shortened(subject) + "`: " + note
		}
		if !n.At.IsZero() {
			note = clock(n.At) + " " + note
		}
		t.paragraph("  ", note)
	}
	t.more(len(notes) - maxNotes)
}

// table aligns figures to the right. The key comes last, where its width upsets nothing.
func table[T any](t *text, title, header string, rows []T, limit int, row func(T) string) {
	if len(rows) == 0 {
		return
	}
	t.heading(title)
	lines := []string{header}
	for _, r := range rows[:min(len(rows), limit)] {
		lines = append(lines, row(r))
	}
	w := tabwriter.NewWriter(t, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = io.WriteString(w, strings.Join(lines, "\n")+"\n") // a strings.Builder takes everything
	_ = w.Flush()
	t.more(len(rows) - limit)
}

func (t *text) heading(title string) { t.WriteString("\n" + title + "\n") }

func (t *text) more(n int) {
	if n > 0 {
		fmt.Fprintf(t, "  … and %s more; --format json lists them all.\n", units.Number(uint64(n)))
	}
}

func (t *text) paragraph(indent, s string) { t.WriteString(Wrap(indent, indent, s)) }

// Wrap breaks s at spaces, but never between backticks or between a number and what it counts. The
// first line begins with lead, and the others with indent.
func Wrap(lead, indent, s string) string {
	var out strings.Builder
	line, chunk := lead, ""
	words := strings.Split(s, " ")
	for n, word := range words {
		chunk += word
		if n < len(words)-1 && (strings.Count(chunk, "`")%2 == 1 || strings.TrimRight(word, "0123456789") != word) {
			chunk += " "
			continue
		}
		switch {
		case line == lead:
		case utf8.RuneCountInString(line+chunk) >= lineWidth:
			out.WriteString(line + "\n")
			line = indent
		default:
			line += " "
		}
		line, chunk = line+chunk, ""
	}
	return out.String() + line + "\n"
}

func sentence(s string) string { return strings.TrimSuffix(s, ".") + "." }

func shortened(key string) string {
	if key == "" {
		return "(empty)"
	}
	return Cut(key, maxCell)
}

// Cut leaves out the middle of a text that is longer than limit characters. Both ends tell most: of
// a query, the end has the table and the conditions.
func Cut(s string, limit int) string {
	if runes := []rune(s); len(runes) > limit {
		return string(runes[:limit/2]) + "…" + string(runes[len(runes)-limit/2:])
	}
	return s
}
