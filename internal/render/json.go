// Package render turns a masked report into what people and programs read.
package render

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/tidwall/pretty"

	"github.com/drover/drover/report"
)

// JSON writes the document of /api/v1/report and of analyze --format json.
func JSON(w io.Writer, r *report.Report) error {
	// The incidents can take megabytes, so they are written one at a time.
	rest := *r
	rest.Incidents = []report.Incident{}
	outline, err := indented(&rest, "")
	if err != nil {
		return err
	}
	const list = "\n  \"incidents\": ["
	before, after, _ := bytes.Cut(outline, []byte(list))
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s%s", before, list)
	for i := range r.Incidents {
		text, err := indented(&r.Incidents[i], "    ")
		if err != nil {
			return err
		}
		end := ","
		if i == len(r.Incidents)-1 {
			end = "\n  "
		}
		fmt.Fprintf(out, "\n%s%s", bytes.TrimRight(text, "\n"), end)
	}
	fmt.Fprintf(out, "%s", after)
	return out.Flush()
}

// indented gives the same text as the standard library's indenting, which takes longer than the encoding.
func indented[T report.Report | report.Incident](value *T, prefix string) ([]byte, error) {
	compact, err := json.Marshal(value)
	return pretty.PrettyOptions(compact, &pretty.Options{Prefix: prefix, Indent: "  "}), err
}
