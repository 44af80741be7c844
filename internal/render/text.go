package render

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/drover/drover/report"
)

const lineWidth = 100

// Text writes a masked report for a terminal, worst thing first.
func Text(w io.Writer, r *report.Report) error {
	var t text
	t.WriteString(Verdict(r) + "\n")
	for _, l := range summary(r) {
		t.WriteString(Wrap("", "", plain(l.Text)))
	}
	t.WriteString(MonitorNotice(r.Sources))
	c := cachesOf(r)
	for _, s := range append(stories(r, c), lists(r, c)...) {
		t.section(s)
	}
	_, err := io.WriteString(w, t.String())
	return err
}

type text struct{ strings.Builder }

func (t *text) section(s section) {
	t.WriteString("\n")
	if s.Title != "" {
		t.WriteString(plain(s.Title) + "\n")
	}
	for _, l := range s.Lines {
		switch words := plain(l.Text); l.Style {
		case statement: // what is there to be copied stays on one line
			t.WriteString("  " + words + "\n")
		case remedy:
			t.WriteString("    " + words + "\n")
		case aside:
			t.WriteString(Wrap("    ", "    ", words))
		case hanging:
			t.WriteString(Wrap("  ", "    ", words))
		default:
			t.WriteString(Wrap("  ", "  ", words))
		}
	}
	if s.Header != nil {
		t.table(append([][]string{s.Header}, s.Rows...))
	}
	if s.More != "" {
		t.WriteString("  " + s.More + "\n")
	}
}

// table aligns figures to the right.
func (t *text) table(rows [][]string) {
	w := tabwriter.NewWriter(t, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range rows {
		last := len(row) - 1
		_, _ = fmt.Fprintf(w, "%s\t  %s\n", strings.Join(row[:last], "\t"), plain(row[last])) // a strings.Builder takes everything
	}
	_ = w.Flush()
}

// Wrap breaks s at spaces, but never between backticks or between a number and what it counts. The
// first line begins with lead, and the others with indent.
func Wrap(lead, indent, s string) string {
	var out strings.Builder
	line, chunk := lead, ""
	words, ticks := strings.Split(s, " "), strings.Count(s, "`")
	for n, word := range words {
		chunk += word
		ticks -= strings.Count(word, "`") // one in a key may never be closed
		if n < len(words)-1 && (ticks > 0 && strings.Count(chunk, "`")%2 == 1 || strings.TrimRight(word, "0123456789") != word) {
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
