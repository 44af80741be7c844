package render

import (
	"io"
	"regexp"
	"strings"

	"github.com/drover/drover/report"
)

var (
	markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&~$]")
	// Trackers make mentions, references and links of these, even behind a backslash.
	linkable = regexp.MustCompile(`(?i)\S*(@|#\w|://|www\.)\S*`)
)

// Markdown writes a masked report for a ticket, in GitHub's dialect.
func Markdown(w io.Writer, r *report.Report) error {
	var out strings.Builder
	out.WriteString("# drover report\n\n**" + markdownProse(Verdict(r)) + "**\n")
	c := cachesOf(r)
	sections := append([]section{{Lines: summary(r)}, {Lines: monitorNotice(r.Sources)}}, stories(r, c)...)
	for _, s := range append(sections, lists(r, c)...) {
		if s.Title != "" {
			out.WriteString("\n## " + markdownProse(strings.Replace(s.Title, "  ", " ", 1)) + "\n")
		}
		for _, l := range s.Lines {
			out.WriteString("\n" + markdownProse(l.Text) + "\n")
		}
		if s.Header != nil {
			out.WriteString("\n" + markdownRow(s.Header) + strings.Repeat("| ---: ", len(s.Header)-1) + "| --- |\n")
		}
		for _, row := range s.Rows {
			out.WriteString(markdownRow(row))
		}
		if s.More != "" {
			out.WriteString("\n" + s.More + "\n")
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// markdownRow escapes pipes, which end a cell even inside a code span.
func markdownRow(cells []string) (row string) {
	for _, cell := range cells {
		row += "| " + strings.ReplaceAll(markdownProse(cell), "|", `\|`) + " "
	}
	return row + "|\n"
}

func markdownProse(prose string) string {
	var out strings.Builder
	for part, code := range spans(prose) {
		if code {
			out.WriteString(codeSpan(part))
			continue
		}
		for words, code := range spans(linkable.ReplaceAllStringFunc(part, bare)) {
			if code {
				out.WriteString(codeSpan(words))
			} else {
				out.WriteString(markup.ReplaceAllString(words, `\$0`))
			}
		}
	}
	return out.String()
}

// codeSpan fences s with more backticks than it holds in a row. A reader strips one space from each end.
func codeSpan(s string) string {
	fence := "`"
	for strings.Contains(s, fence) {
		fence += fence
	}
	if strings.Trim(s, "` ") != s && strings.Trim(s, " ") != "" {
		s = " " + s + " "
	}
	return fence + s + fence
}
