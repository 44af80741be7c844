package acceptance

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/bench/trace"
)

func TestZipfTrace(t *testing.T) {
	checkZipf(t, trace.Zipf{Lines: 200_000, Keys: 100_000, Seed: 2})
}

// checkZipf holds the top keys and the distinct keys of a trace to exact counts.
func checkZipf(t *testing.T, z trace.Zipf) {
	t.Helper()
	exact := map[string]uint64{}
	z.OnKey = func(key []byte) { exact[string(key)]++ }
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(z.Write(w)) }()
	d := detector.New(detector.Config{Thresholds: detector.DefaultThresholds()})
	err := monitor.NewReader(r, monitor.Options{Node: "trace"}).Run(t.Context(), func(b *collector.Batch) *collector.Batch {
		d.Observe(b)
		b.Reset()
		return b
	})
	if err != nil {
		t.Fatal(err)
	}
	d.Finish()
	report := d.Report()

	const top = 20
	if report.Commands != uint64(z.Lines) || len(report.TopKeys) < top {
		t.Fatalf("%d lines gave %d commands and %d top keys", z.Lines, report.Commands, len(report.TopKeys))
	}
	busiest := slices.SortedFunc(maps.Values(exact), func(a, b uint64) int { return cmp.Compare(b, a) })
	for _, k := range report.TopKeys[:top] {
		if exact[k.Key] < busiest[top-1] {
			t.Errorf("%s, with %d commands, is not among the top %d", k.Key, exact[k.Key], top)
		}
		wantNear(t, "count of "+k.Key, k.Count, exact[k.Key], 0.01)
	}
	var distinct uint64
	for _, p := range report.Patterns {
		distinct += p.DistinctKeys
	}
	wantNear(t, "distinct keys", distinct, uint64(len(exact)), 0.05)
}
