package detector_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/detector"
)

// oneOfEach has one of everything under the same names, and ends at the given second.
func oneOfEach(end, dueIn int64) *detector.Report {
	return &detector.Report{
		End: time.Unix(end, 0), Commands: 7, Dropped: detector.Dropped{Events: 1},
		Incidents: []detector.Incident{{Key: "k"}}, Forecasts: []detector.Forecast{{DueAt: time.Unix(end+dueIn, 0)}},
		TopKeys: []detector.TopKey{{Key: "k"}}, Patterns: []detector.PatternStats{{Pattern: "p"}},
		Queries: []detector.Query{{Query: "q"}}, BlindSpots: []detector.BlindSpot{{Kind: detector.Stampede}},
		Notes: []detector.Note{{Text: "n"}}, Sources: []detector.Source{{Name: "s"}}, Shards: []detector.Shard{{Name: "s"}},
		Totals: []detector.KindTotal{{Kind: detector.Stampede, Incidents: 2}},
	}
}

func TestJoinedCachesStayApart(t *testing.T) {
	inputs := func() map[string]*detector.Report {
		return map[string]*detector.Report{"replay": oneOfEach(100, 60), "live": oneOfEach(90000, 5)}
	}
	given := inputs()
	joined := detector.JoinCaches(given)
	if diff := cmp.Diff(inputs(), given); diff != "" {
		t.Errorf("the inputs changed:\n%s", diff)
	}
	if joined.Commands != 14 || joined.Dropped.Events != 2 || joined.Totals[1] != (detector.KindTotal{Kind: detector.Stampede, Incidents: 4}) {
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
		want.Totals = detector.Merge(want, &detector.Report{}).Totals
		if diff := cmp.Diff(want, parts[name]); diff != "" || fields != 9 {
			t.Errorf("%s, with %d names:\n%s", name, fields, diff)
		}
	}
}

func TestJoiningNoCaches(t *testing.T) {
	r := detector.JoinCaches(nil)
	if r.Caches == nil || r.Incidents == nil || len(r.Totals) != len(detector.Kinds()) {
		t.Errorf("%+v", r)
	}
}

func TestABusyCacheLeavesTopKeysToAQuietOne(t *testing.T) {
	for busy, want := range map[int]map[string]int{1: {"quiet": 8, "busy0": 42}, 63: {"quiet": 5, "busy0": 5}} {
		reports := map[string]*detector.Report{"quiet": {TopKeys: make([]detector.TopKey, 8)}}
		for n := range busy {
			r := &detector.Report{}
			for range 50 {
				r.TopKeys = append(r.TopKeys, detector.TopKey{Count: 1000})
			}
			reports[fmt.Sprint("busy", n)] = r
		}
		parts := detector.JoinCaches(reports).ByCache()
		for name, keys := range want {
			if got := len(parts[name].TopKeys); got != keys {
				t.Errorf("among %d busy caches, %s keeps %d keys, want %d", busy, name, got, keys)
			}
		}
	}
}
