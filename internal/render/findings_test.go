package render

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/findings"
)

// wastefulDay has no incident, and three things to change.
func wastefulDay() *report.Report {
	r := &report.Report{
		Start: at(0), WindowStart: at(0), End: at(120), Commands: 90_000,
		Patterns: []report.PatternStats{
			{Pattern: "session:*", Traffic: report.Traffic{Reads: 60_000}, Stored: &report.Stored{Keys: 40_000, Bytes: 12e6}},
			{
				Pattern: "product:*", OriginSeconds: 82, Stored: &report.Stored{Keys: 18_000, Bytes: 200e6},
				Traffic:    report.Traffic{Reads: 20_000, OriginLoads: 8200, LoadsByCause: report.Causes{Expiry: 5904, FirstUse: 2200, Unknown: 96}},
				TTL:        report.TTLRange{Min: 300, Mean: 300, Max: 300},
				TTLOptions: []report.TTLOption{{TTLSeconds: 600, OriginLoads: 5658, MoreBytes: 180e6}},
			},
		},
		Queries: []report.Query{{Query: "SELECT `a` FROM `t` WHERE id = ?", Count: 900, Seconds: 18, SpanSeconds: 120, Uncached: true, Repeats: 600}},
		BigKeys: []report.BigKey{{Key: "menu:all", Pattern: "menu:*", Bytes: 2e6, Rate: 55e6}},
	}
	r.Findings = findings.Of(r)
	return r
}

func TestAFindingWrapsThoughItsKeyHoldsABacktick(t *testing.T) {
	r := wastefulDay()
	r.BigKeys[0].Key = "menu:`all"
	r.Findings = findings.Of(r)
	var out strings.Builder
	if err := Text(&out, r); err != nil || !strings.Contains(out.String(), "1. `menu:`all` is 2.0 MB") {
		t.Fatalf("%v\n%s", err, &out)
	}
	for line := range strings.Lines(out.String()) {
		if utf8.RuneCountInString(line) > lineWidth+1 {
			t.Errorf("too long: %s", line)
		}
	}
}
