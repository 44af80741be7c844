package render

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/report"
)

func TestJSONIsIndentedAsUsual(t *testing.T) {
	r := &report.Report{
		Notes:     []report.Note{},
		Incidents: []report.Incident{{Key: `a\"{[, é<\`, PeakRate: 1e21, Timeline: &report.Timeline{Reads: []uint32{1, 2}}}, {}},
	}
	var got strings.Builder
	if err := JSON(&got, r); err != nil {
		t.Fatal(err)
	}
	want, err := json.MarshalIndent(r, "", "  ")
	if diff := cmp.Diff(string(want)+"\n", got.String()); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
