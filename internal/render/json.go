// Package render turns a masked report into what people and programs read.
package render

import (
	"encoding/json"
	"io"

	"github.com/drover/drover/detector"
)

// JSON writes the document of /api/v1/report and of analyze --format json.
func JSON(w io.Writer, r *detector.Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
