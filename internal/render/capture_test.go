package render

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/drover/drover/report"
)

func TestEveryFormatShowsWhatACaptureAdds(t *testing.T) {
	r := &report.Report{
		Commands: 9, Dropped: report.Dropped{Events: 4},
		Sources: []report.Source{
			{Name: "eth0", Up: true, Capture: true, SeesMisses: true, Coverage: 1, Packets: 900, PacketsDropped: 7, Gaps: 3},
			{Name: "a:1", Shard: "a:1", Up: true, BesideCapture: true},
		},
		Incidents: []report.Incident{
			{Kind: report.Stampede, Node: "eth0", Key: "users", OneField: true, Start: at(0), End: at(1)},
			{Kind: report.HotKey, Key: "limit", Writes: 5000, Scripted: true, Start: at(0), End: at(3)},
		},
		TopBandwidth: []report.BandwidthKey{{Key: "heavy", Bytes: 42_000_000, Rate: 700_000}},
		Patterns: []report.PatternStats{{Pattern: "p", Traffic: report.Traffic{
			Reads: 9, BytesRead: 81_000, BytesWritten: 82_000, FieldMisses: 8301, RefusedWrites: 8302, Errors: 8303,
		}}},
	}
	for name, write := range map[string]func(io.Writer, *report.Report) error{"text": Text, "Markdown": Markdown, "HTML": HTML} {
		var out bytes.Buffer
		if err := write(&out, r); err != nil {
			t.Fatal(err)
		}
		got := strings.Join(strings.Fields(out.String()), " ")
		for _, want := range []string{
			"heavy", "42 MB", "700 kB", "81 kB", "82 kB", "8,301", "8,302", "8,303", "dropped 7 packets", "3 gaps", "A field of", "5,000 scripts or writes",
		} {
			if !strings.Contains(got, want) {
				t.Errorf("%s lacks %q:\n%s", name, want, &out)
			}
		}
		for _, wrong := range []string{"?", "fell behind", "on node", "without misses"} {
			if strings.Contains(got, wrong) {
				t.Errorf("%s has %q:\n%s", name, wrong, &out)
			}
		}
	}
}
