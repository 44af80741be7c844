package report_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/report"
)

// oneOfEach has one of everything under the same names, and ends at the given second.
func oneOfEach(end, dueIn int64) *report.Report {
	return &report.Report{
		End: time.Unix(end, 0), Commands: 7, Dropped: report.Dropped{Events: 1},
		Incidents: []report.Incident{{Key: "k"}}, Forecasts: []report.Forecast{{DueAt: time.Unix(end+dueIn, 0)}},
		TopKeys: []report.TopKey{{Key: "k"}}, Patterns: []report.PatternStats{{Pattern: "p"}},
		Queries: []report.Query{{Query: "q"}}, BlindSpots: []report.BlindSpot{{Kind: report.Stampede}},
		Notes: []report.Note{{Text: "n"}}, Sources: []report.Source{{Name: "s"}}, Shards: []report.Shard{{Name: "s"}},
		Totals: []report.KindTotal{{Kind: report.Stampede, Incidents: 2}},
	}
}

func TestJoinedCachesStayApart(t *testing.T) {
	inputs := func() map[string]*report.Report {
		return map[string]*report.Report{"replay": oneOfEach(100, 60), "live": oneOfEach(90000, 5)}
	}
	given := inputs()
	joined := report.JoinCaches(given)
	if diff := cmp.Diff(inputs(), given); diff != "" {
		t.Errorf("the inputs changed:\n%s", diff)
	}
	if joined.Commands != 14 || joined.Dropped.Events != 2 || joined.Totals[1] != (report.KindTotal{Kind: report.Stampede, Incidents: 4}) {
		t.Errorf("sums: %+v", joined)
	}
	if first := joined.Forecasts[0].Cache; first != "live" {
		t.Errorf("the soonest forecast is that of %q", first)
	}
	parts := joined.ByCache()
	for name, want := range inputs() {
		fields := 0
		for field := range want.CacheFields() {
			*field = name
			fields++
		}
		want.Totals = report.Merge(want, &report.Report{}).Totals
		if diff := cmp.Diff(want, parts[name]); diff != "" || fields != 9 {
			t.Errorf("%s, with %d names:\n%s", name, fields, diff)
		}
	}
}

func TestJoiningNoCaches(t *testing.T) {
	r := report.JoinCaches(nil)
	if r.Caches == nil || r.Incidents == nil || len(r.Totals) != len(report.Kinds()) {
		t.Errorf("%+v", r)
	}
}

func TestABusyCacheLeavesTopKeysToAQuietOne(t *testing.T) {
	for busy, want := range map[int]map[string]int{1: {"quiet": 8, "busy0": 42}, 63: {"quiet": 5, "busy0": 5}} {
		reports := map[string]*report.Report{"quiet": {TopKeys: make([]report.TopKey, 8)}}
		for n := range busy {
			r := &report.Report{}
			for range 50 {
				r.TopKeys = append(r.TopKeys, report.TopKey{Count: 1000})
			}
			reports[fmt.Sprint("busy", n)] = r
		}
		parts := report.JoinCaches(reports).ByCache()
		for name, keys := range want {
			if got := len(parts[name].TopKeys); got != keys {
				t.Errorf("among %d busy caches, %s keeps %d keys, want %d", busy, name, got, keys)
			}
		}
	}
}
