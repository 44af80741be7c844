package render

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/detector"
)

func TestJSONIsIndentedAsUsual(t *testing.T) {
	r := &detector.Report{
		Notes:     []detector.Note{},
		Incidents: []detector.Incident{{Key: `a\"{[, é<\`, PeakRate: 1e21, Timeline: &detector.Timeline{Reads: []uint32{1, 2}}}, {}},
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
