// Package render turns a masked report into what people and programs read.
package render

import (
	"encoding/json"
	"io"

	"github.com/tidwall/pretty"

	"github.com/drover/drover/detector"
)

// JSON writes the document of /api/v1/report and of analyze --format json.
func JSON(w io.Writer, r *detector.Report) error {
	compact, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// This gives the same text as the standard library's indenting, which takes longer than the encoding.
	_, err = w.Write(pretty.PrettyOptions(compact, &pretty.Options{Indent: "  "}))
	return err
}
