package detector_test

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/report"
)

type truth struct {
	RunStart float64  `json:"run_start"`
	NoLoads  []string `json:"no_loads"`
	Expect   []struct {
		Kind        report.Kind
		Cause       report.Cause
		Key, Prefix string
		Start       float64
		Loads       float64 `json:"origin_loads"`
	}
}

// unknownNames leaves only behaviour to judge by. Each name keeps its length, which a notification states.
var unknownNames = strings.NewReplacer("conj:", "tags:", "celery-", "radish-", "ChronologyProtector", "ReplicaPositionNote")

func TestRecordingsOfRealLibraries(t *testing.T) {
	paths, err := filepath.Glob("../testdata/recordings/*/[ms]*.gz")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no recordings: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, "../testdata/recordings/"), func(t *testing.T) {
			var want truth
			text, err := os.ReadFile(filepath.Join(filepath.Dir(path), "truth.json"))
			if err != nil || json.Unmarshal(text, &want) != nil {
				t.Fatalf("cannot read the truth: %v", err)
			}
			file, err := input.Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			stream, err := io.ReadAll(file)
			if err != nil {
				t.Fatal(err)
			}

			r := replay(t, strings.NewReader(unknownNames.Replace(string(stream))), newTimeline().config)
			for _, name := range want.NoLoads {
				if loads := loadsOf(t, r, unknownNames.Replace(name)); loads > 0 {
					t.Errorf("%s has no origin, but %d loads", name, loads)
				}
			}
			got := slices.DeleteFunc(r.Incidents, func(in report.Incident) bool {
				return float64(in.End.UnixMilli())/1000 < want.RunStart
			})
			if len(got) != len(want.Expect) {
				t.Fatalf("got %+v, want %+v", got, want.Expect)
			}
			for i, w := range want.Expect {
				in := got[i]
				if in.Kind != w.Kind || in.Cause != w.Cause || in.Key != w.Key || !strings.HasPrefix(in.Pattern, w.Prefix) ||
					math.Abs(float64(in.OriginLoads)-w.Loads) > w.Loads/20 || math.Abs(float64(in.Start.UnixMilli())/1000-w.Start) > 0.25 {
					t.Errorf("got %+v, want %+v", in, w)
				}
			}
		})
	}
}
