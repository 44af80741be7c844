package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

var (
	update      = flag.Bool("update", false, "rewrite the golden file")
	goldenFile  = flag.String("golden", "testdata/golden.txt", "the golden file")
	goldenSeeds = flag.Int("seeds", 2*len(troubledFamilies()), "the number of scenarios in it")
)

// lastDigits are those of a fraction in which processors may differ.
var lastDigits = regexp.MustCompile(`(\.\d{4})\d+`)

// transcribe writes a line for each incident as it ends, and one with a digest of all else that a
// detector gives out: its reports, targets and probes.
func transcribe(t *testing.T, out io.Writer, w *world, view View, window time.Duration) {
	t.Helper()
	digest, began := xxh3.New(), w.wire[0].time.UTC()
	absorb := func(text []byte, err error) {
		if err != nil { // such as a NaN, which -update would otherwise record as right
			t.Fatalf("%s: %v", view, err)
		}
		fmt.Fprint(digest, err, lastDigits.ReplaceAllString(string(text), "$1"))
	}
	f := w.feed(view, detector.Config{Window: window, OnIncident: func(in report.Incident) {
		if absorb(json.Marshal(in)); !in.Open() {
			fmt.Fprintf(out, "  %s: %s %s %s, %d loads, %.2fs to %.2fs, seen at %.2fs\n", view, in.Kind, strings.TrimSpace(in.Key+" "+in.Pattern), in.Cause,
				in.OriginLoads, in.Start.Sub(began).Seconds(), in.End.Sub(began).Seconds(), in.DetectedAt.Sub(began).Seconds())
		}
	}})
	var next collector.Time
	f.observed = func() {
		if f.sent >= next {
			next = f.sent.Add(4 * second)
			absorb(json.Marshal(f.detector.Report()))
			absorb(json.Marshal(f.detector.Targets()))
			absorb(json.Marshal(f.detector.NextProbes(1)))
		}
	}
	absorb(json.Marshal(f.replay(w, func(outlook, *report.Report) {})))
	fmt.Fprintf(out, "  %s: %016x\n", view, digest.Sum64())
}

// A change that is meant to alter verdicts rewrites the file with -update; its diff shows what changed.
func TestOutputIsAsRecorded(t *testing.T) {
	t.Parallel()
	var got strings.Builder
	for seed := range uint64(*goldenSeeds) {
		family, w := simulate(seed)
		fmt.Fprintf(&got, "%d %s\n", seed, family.name)
		for i, view := range Views() {
			// Half are reports on a whole input, and half on a recent window.
			transcribe(t, &got, w, view, time.Duration((int(seed/2)+i)%2)*10*second)
		}
	}
	if *update {
		if err := os.WriteFile(*goldenFile, []byte(got.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(*goldenFile)
	if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got.String(), "\n")); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
