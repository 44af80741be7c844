package exporter

import (
	"flag"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/report"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// ordinary has one of everything, and ends at the given second.
func ordinary(end int64) *report.Report {
	return &report.Report{
		End: time.Unix(end, 0), Commands: 900, Events: 800,
		Incidents: []report.Incident{{Kind: report.Stampede, Severity: report.Warning, Key: "p:1", Pattern: "p:*", Start: time.Unix(end-1, 0), OriginLoads: 40}},
		Totals:    []report.KindTotal{{Kind: report.Stampede, Incidents: 1, OriginLoads: 40}},
		Forecasts: []report.Forecast{{Kind: report.Stampede, Key: "p:1", Pattern: "p:*", DueAt: time.Unix(end+60, 0), ExpectedLoads: 40}},
		TopKeys:   []report.TopKey{{Key: "p:1", Pattern: "p:*", Count: 700, Rate: 7}},
		Patterns:  []report.PatternStats{{Pattern: "p:*", Total: report.Traffic{Reads: 700}, TTL: report.TTLRange{Min: 1, Mean: 2, Max: 3}}},
		Queries:   []report.Query{{Query: "SELECT a FROM p", Count: 40, Pattern: "p:*"}},
		Sources:   []report.Source{{Name: "a:1", Shard: "a:1", Up: true, Coverage: 1}},
		Shards:    []report.Shard{{Name: "a:1", Keyspace: "c", Skew: 1}},
	}
}

var ownLine = regexp.MustCompile(`^(# \w+ )?drover_`)

// scraped returns drover's own metrics, without those that depend on the build.
func scraped(h http.Handler) string {
	var own strings.Builder
	for line := range strings.Lines(request(h, http.MethodGet, "/metrics").Body.String()) {
		if ownLine.MatchString(line) && !strings.Contains(line, "drover_build_info") {
			own.WriteString(line)
		}
	}
	return own.String()
}

func TestTheExpositionWithoutACacheName(t *testing.T) {
	const golden = "testdata/unnamed.prom"
	got := scraped(handler(t, ordinary(1000)))
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
